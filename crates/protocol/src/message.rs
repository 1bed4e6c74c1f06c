use base64::{Engine, engine::general_purpose::STANDARD};
use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    CallId, Data, ProviderToolCall, ProviderToolResult, Source, estimate_tokens, is_default,
};

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Instructions from the application, beside the agent's own.
    System,
    /// The person, or a notice from the runtime.
    User,
    /// The model.
    Assistant,
    /// The results of the calls in the message before, in call order.
    Tool,
}

/// One turn of a conversation, in a form that any provider can take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Its content, in order.
    pub parts: Vec<Part>,
}

impl Message {
    /// A user message with one text part.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, vec![Part::text(text)])
    }

    /// An assistant message with one text part.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, vec![Part::text(text)])
    }

    /// A system message with one text part.
    pub fn system(text: impl Into<String>) -> Self {
        Self::new(Role::System, vec![Part::text(text)])
    }

    /// Adds a part at the end.
    pub fn with(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// The text parts, joined with no separator.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match &part.kind {
            PartKind::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// As [`Message::text`], without the text files that are attached. Each of those is a part that
    /// begins `<file name="…"` on a new line. If there is nothing else, it is the first one's name.
    pub fn typed_text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match &part.kind {
            PartKind::Text { text, .. } => {
                Some((text.as_str(), text.strip_prefix("\n<file name=\"")))
            }
            _ => None,
        });
        let typed: String = texts.clone().filter(|it| it.1.is_none()).map(|it| it.0).collect();
        let name = texts.filter_map(|(_, file)| file?.split('"').next()).next();
        name.filter(|_| typed.trim().is_empty()).map_or(typed, String::from)
    }

    /// The tool calls, in order.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> + Clone {
        self.parts.iter().filter_map(|part| match &part.kind {
            PartKind::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// The tool results, in order.
    pub fn tool_results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| match &part.kind {
            PartKind::ToolResult(result) => Some(result),
            _ => None,
        })
    }

    /// The files, in order, those in tool results included.
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.parts.iter().flat_map(|part| match &part.kind {
            PartKind::File(file) => std::slice::from_ref(file),
            PartKind::ToolResult(result) => &result.files,
            _ => &[],
        })
    }

    /// A rough count of the tokens that the message adds to a prompt.
    pub fn estimated_tokens(&self) -> u64 {
        const FRAMING: u64 = 4;
        // Providers count images and pages, not bytes; this is about one large image.
        const FILE: u64 = 1_500;
        // A provider sends what a search found back to its model, in a form that cannot be read.
        const FOUND: u64 = 400;
        let tokens = self.parts.iter().map(|part| match &part.kind {
            PartKind::Text { text, .. } | PartKind::Reasoning { text } => {
                estimate_tokens(text.len())
            }
            PartKind::ToolCall(call) => {
                FRAMING + estimate_tokens(call.tool.len() + call.arguments.to_string().len())
            }
            PartKind::ToolResult(result) => {
                FRAMING + estimate_tokens(result.output.len()) + FILE * result.files.len() as u64
            }
            PartKind::ProviderToolCall(call) => estimate_tokens(call.arguments.to_string().len()),
            PartKind::ProviderToolResult(result) => {
                estimate_tokens(result.output.len()) + FOUND * result.sources.len() as u64
            }
            PartKind::File(_) => FILE,
            PartKind::Data(_) | PartKind::Opaque => 0,
        });
        FRAMING + tokens.sum::<u64>()
    }
}

/// One piece of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Part {
    /// What it holds.
    #[serde(flatten)]
    pub kind: PartKind,
    /// What its provider wants back with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<ProviderData>,
}

impl Part {
    /// A text part.
    pub fn text(text: impl Into<String>) -> Self {
        Self::cited(text, Vec::new())
    }

    /// A reasoning part.
    pub fn reasoning(text: impl Into<String>) -> Self {
        PartKind::Reasoning { text: text.into() }.into()
    }

    /// Attaches provider data.
    pub fn with_provider(mut self, data: ProviderData) -> Self {
        self.provider = Some(data);
        self
    }

    /// The provider data, if it came from `origin`.
    pub fn data_from(&self, origin: &str) -> Option<&Value> {
        self.provider.as_ref().filter(|data| data.origin == origin).map(|data| &data.data)
    }
}

/// What a [`Part`] holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::VariantNames)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum PartKind {
    /// Plain text.
    #[non_exhaustive]
    Text {
        /// The text.
        text: String,
        /// What it cites, with places counted in this part's text.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sources: Vec<Source>,
    },
    /// The model's thinking.
    #[non_exhaustive]
    Reasoning {
        /// What can be read of it; empty if it is only encrypted.
        text: String,
    },
    /// A call that the model made.
    ToolCall(ToolCall),
    /// The answer to a call.
    ToolResult(ToolResult),
    /// A call that the model's provider ran itself.
    ProviderToolCall(Box<ProviderToolCall>),
    /// What came of such a call.
    ProviderToolResult(Box<ProviderToolResult>),
    /// An image or a document. In an assistant's message, the model made it.
    File(File),
    /// What an outside agent or its front end sent beside the text. No model sees it.
    Data(Box<Data>),
    /// Nothing but provider data, such as the provider's own summary of earlier turns.
    Opaque,
}

impl From<PartKind> for Part {
    fn from(kind: PartKind) -> Self {
        Self { kind, provider: None }
    }
}

impl From<ToolCall> for Part {
    fn from(call: ToolCall) -> Self {
        PartKind::ToolCall(call).into()
    }
}

impl From<ToolResult> for Part {
    fn from(result: ToolResult) -> Self {
        PartKind::ToolResult(result).into()
    }
}

impl From<File> for Part {
    fn from(file: File) -> Self {
        PartKind::File(file).into()
    }
}

/// Ids, signatures and blocks that go back unchanged to the provider they came from, and no other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ProviderData {
    /// Names the provider. Only a model with the same origin reads `data`.
    #[new(into)]
    pub origin: String,
    /// Whatever that provider needs.
    pub data: Value,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToolCall {
    /// The runtime's id for the call.
    #[new(into)]
    pub call_id: CallId,
    /// The tool's name, as the model wrote it.
    #[new(into)]
    pub tool: String,
    /// A JSON object.
    pub arguments: Value,
    /// What the model wrote, if it was not a JSON object. `arguments` is then `{}`, so that the
    /// history stays legal, and the call fails without running.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unparsed_arguments: Option<String>,
}

/// What the model is told about a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToolResult {
    /// The call that this answers.
    #[new(into)]
    pub call_id: CallId,
    /// The tool's name.
    #[new(into)]
    pub tool: String,
    /// The tool's output, or why there is none.
    #[new(into)]
    pub output: String,
    /// The call failed or was denied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
    /// Images and documents that the tool returned.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<File>,
}

/// An image or a PDF. Text files travel as text parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct File {
    /// Such as `image/png` or `application/pdf`.
    #[new(into)]
    pub media_type: String,
    /// The content, in standard base64.
    #[new(into)]
    pub data: String,
    /// The file's name.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl File {
    /// The content. `None` if `data` is not valid base64.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        STANDARD.decode(&self.data).ok()
    }

    /// The content as a `data:` URL.
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }

    /// The image or PDF in a base64 `data:` URL.
    pub fn from_data_url(url: &str) -> Option<Self> {
        let (kind, data) = url.strip_prefix("data:")?.split_once(";base64,")?;
        (kind.starts_with("image/") || kind == "application/pdf").then(|| Self::new(kind, data))
    }

    /// Its name, if it has one, and its media type.
    pub fn label(&self) -> String {
        match &self.name {
            Some(name) => format!("{name} ({})", self.media_type),
            None => format!("of type {}", self.media_type),
        }
    }
}

/// Messages to give an agent: a string is one user message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Input(Vec<Message>);

impl Input {
    /// The messages, in order.
    pub fn into_messages(self) -> Vec<Message> {
        self.0
    }
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        Message::user(text).into()
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Message::user(text).into()
    }
}

impl From<&String> for Input {
    fn from(text: &String) -> Self {
        Message::user(text).into()
    }
}

impl From<Message> for Input {
    fn from(message: Message) -> Self {
        Self(vec![message])
    }
}

impl From<Vec<Message>> for Input {
    fn from(messages: Vec<Message>) -> Self {
        Self(messages)
    }
}

impl From<&Vec<Message>> for Input {
    fn from(messages: &Vec<Message>) -> Self {
        Self(messages.clone())
    }
}

impl From<&[Message]> for Input {
    fn from(messages: &[Message]) -> Self {
        Self(messages.to_vec())
    }
}

impl<const N: usize> From<&[Message; N]> for Input {
    fn from(messages: &[Message; N]) -> Self {
        Self(messages.to_vec())
    }
}
