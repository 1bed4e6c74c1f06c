use std::fmt;

use serde_json::Value;

/// A wire format. It prints as the provider name that the product knows it by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// OpenAI Chat Completions.
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    Anthropic,
    /// Gemini.
    Gemini,
    /// Amazon Bedrock's Converse.
    Bedrock,
}

impl Dialect {
    /// Every one.
    pub const ALL: [Self; 5] =
        [Self::Chat, Self::Responses, Self::Anthropic, Self::Gemini, Self::Bedrock];

    /// Such as `openai-chat`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "openai-chat",
            Self::Responses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Bedrock => "bedrock",
        }
    }

    pub(crate) fn of_target(target: &str) -> Option<Self> {
        match target.split('?').next()? {
            path if path.ends_with("/chat/completions") => Some(Self::Chat),
            path if path.ends_with("/responses") => Some(Self::Responses),
            path if path.ends_with("/messages") => Some(Self::Anthropic),
            path if path.ends_with("awPredict") => Some(Self::Anthropic),
            path if path.ends_with("enerateContent") => Some(Self::Gemini),
            path if path.trim_end_matches("-stream").ends_with("/converse") => Some(Self::Bedrock),
            _ => None,
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A way to a dialect: one of the product's presets, and a model's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The preset's name.
    pub preset: &'static str,
    /// The model's name.
    pub model: &'static str,
    /// What is then spoken.
    pub dialect: Dialect,
}

impl Route {
    /// Gemini on Vertex AI.
    pub const VERTEX_GEMINI: Self =
        Self { preset: "vertex", model: "mock", dialect: Dialect::Gemini };
    /// Claude on Vertex AI.
    pub const VERTEX_CLAUDE: Self =
        Self { preset: "vertex", model: "claude-mock", dialect: Dialect::Anthropic };

    /// Each dialect's own, and those through Vertex AI.
    pub fn all() -> Vec<Self> {
        [&Dialect::ALL.map(Self::from)[..], &[Self::VERTEX_GEMINI, Self::VERTEX_CLAUDE]].concat()
    }
}

impl From<Dialect> for Route {
    fn from(dialect: Dialect) -> Self {
        Self { preset: dialect.name(), model: "mock", dialect }
    }
}

/// A request that the mock received.
#[derive(Clone, Debug)]
pub struct Request {
    /// Told from the path.
    pub dialect: Dialect,
    /// The path and query.
    pub target: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// The JSON body. Any other is a string.
    pub body: Value,
}

impl Request {
    /// The value of a header, by its lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// Whether any string in the body contains `text`.
    pub fn mentions(&self, text: &str) -> bool {
        fn search(value: &Value, text: &str) -> bool {
            match value {
                Value::String(string) => string.contains(text),
                Value::Array(items) => items.iter().any(|item| search(item, text)),
                Value::Object(fields) => fields.values().any(|field| search(field, text)),
                _ => false,
            }
        }
        search(&self.body, text)
    }

    /// The names of the tools that the request declares.
    pub fn tools(&self) -> Vec<String> {
        let tools = &self.body["tools"];
        let tools = match self.dialect {
            Dialect::Gemini => &tools[0]["functionDeclarations"],
            Dialect::Bedrock => &self.body["toolConfig"]["tools"],
            _ => tools,
        };
        let specs =
            list(tools).iter().map(|it| it.get("function").or(it.get("toolSpec")).unwrap_or(it));
        specs.filter_map(|spec| spec.get("name")).map(text).collect()
    }

    /// The text of every tool result in the conversation, oldest first.
    pub fn tool_results(&self) -> Vec<String> {
        let inner = |turns: &str, parts: &'static str| {
            list(&self.body[turns]).iter().flat_map(move |turn| list(&turn[parts]))
        };
        match self.dialect {
            Dialect::Chat => list(&self.body["messages"])
                .iter()
                .filter(|message| message["role"] == "tool")
                .map(|message| text(&message["content"]))
                .collect(),
            Dialect::Responses => list(&self.body["input"])
                .iter()
                .filter(|item| item["type"] == "function_call_output")
                .map(|item| text(&item["output"]))
                .collect(),
            Dialect::Anthropic => inner("messages", "content")
                .filter(|block| block["type"] == "tool_result")
                .map(|block| text(&block["content"]))
                .collect(),
            Dialect::Gemini => inner("contents", "parts")
                .filter_map(|part| part.pointer("/functionResponse/response"))
                .map(|response| text(response.get("error").unwrap_or(&response["output"])))
                .collect(),
            Dialect::Bedrock => inner("messages", "content")
                .filter_map(|block| block.pointer("/toolResult/content"))
                .map(text)
                .collect(),
        }
    }

    pub(crate) fn wants_stream(&self) -> bool {
        self.body["stream"] == true
            || [":streamGenerateContent", "/converse-stream"]
                .iter()
                .any(|it| self.target.contains(it))
    }
}

/// The items of an array; none for anything else.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or the text of a list of blocks.
pub(crate) fn text(value: &Value) -> String {
    match value.as_str() {
        Some(string) => string.to_owned(),
        None => list(value).iter().filter_map(|block| block["text"].as_str()).collect(),
    }
}
