//! For each dialect, a request encoder and a response decoder. Neither does any I/O.

mod aliases;
mod anthropic;
mod bedrock;
mod body;
mod chat;
mod gemini;
mod history;
mod json;
mod openai;
mod output;
mod pattern;
mod provider_tools;
mod recap;
mod responses;
mod schema;

use reqwest::header::{HeaderMap, HeaderValue};
use runstream_agent::{ModelErrorKind, ModelRequest};
use serde_json::{Map, Value, value::RawValue};

pub(crate) use self::{aliases::Aliases, json::Surrogates, output::Output};
use self::{body::Body, history::History};
use crate::{Dialect, preset::Vendor, profile::Traits};

/// What an encoder knows of where its request goes.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) dialect: Dialect,
    pub(crate) vendor: Vendor,
    pub(crate) model: String,
    /// The provider, dialect and host.
    pub(crate) server: String,
    pub(crate) traits: Traits,
    pub(crate) streaming: bool,
    pub(crate) prompt_caching: bool,
}

impl Target {
    /// The headers of every request, apart from the key.
    pub(crate) fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let mut set = |name, value| headers.insert(name, HeaderValue::from_static(value));
        set("content-type", "application/json");
        let accept = match (self.streaming, self.dialect) {
            (false, _) => "application/json",
            (true, Dialect::Bedrock) => "application/vnd.amazon.eventstream, application/json",
            (true, _) => "text/event-stream, application/json",
        };
        set("accept", accept);
        if self.dialect == Dialect::Anthropic {
            set("anthropic-version", "2023-06-01");
        }
        headers
    }

    /// Adds the beta features that the body uses to any that the user asks for.
    pub(crate) fn add_betas(&self, headers: &mut HeaderMap) {
        if self.dialect != Dialect::Anthropic || !self.traits.thinking_binding {
            return;
        }
        let given = headers.get("anthropic-beta").and_then(|value| value.to_str().ok());
        let others = given.into_iter().flat_map(|list| list.split(',')).map(str::trim);
        let ours = anthropic::BINDING_BETA;
        let betas: Vec<_> = others.filter(|it| !["", ours].contains(it)).chain([ours]).collect();
        if let Ok(betas) = HeaderValue::try_from(betas.join(",")) {
            headers.insert("anthropic-beta", betas);
        }
    }

    /// The tag on this model's data in messages. One server may offer several families, and none
    /// can read another's reasoning.
    pub(crate) fn origin(&self) -> String {
        format!("{}#{}", self.server, self.traits.family)
    }

    pub(crate) fn encode(&self, request: ModelRequest<'_>) -> Vec<u8> {
        // Writing JSON to memory cannot fail.
        serde_json::to_vec(&self.body(request, &History::new(self, request))).unwrap_or_default()
    }

    pub(crate) fn encode_as_value(&self, request: ModelRequest<'_>) -> Value {
        serde_json::to_value(self.body(request, &History::new(self, request))).unwrap_or_default()
    }

    fn body<'a>(&self, request: ModelRequest<'_>, history: &'a History<'_>) -> Body<'a> {
        let mut body = match self.dialect {
            Dialect::OpenAiChat => chat::encode(self, request, history),
            Dialect::OpenAiResponses => responses::encode(self, request, history),
            Dialect::Anthropic => anthropic::encode(self, request, history),
            Dialect::Gemini => gemini::encode(self, request, history),
            Dialect::Bedrock => bedrock::encode(self, request, history),
        };
        self.add_provider_tools(request, &mut body.fields);
        merge(&mut body.fields, &request.settings.extra_body);
        body
    }

    pub(crate) fn decoder(&self) -> Box<dyn Decoder> {
        match self.dialect {
            Dialect::OpenAiChat => Box::<chat::ChatDecoder>::default(),
            Dialect::OpenAiResponses => Box::<responses::ResponsesDecoder>::default(),
            Dialect::Anthropic => Box::<anthropic::AnthropicDecoder>::default(),
            Dialect::Gemini => Box::<gemini::GeminiDecoder>::default(),
            Dialect::Bedrock => Box::<bedrock::BedrockDecoder>::default(),
        }
    }
}

/// A JSON merge patch (RFC 7386).
fn merge(body: &mut Value, patch: &Map<String, Value>) {
    let Value::Object(fields) = body else {
        *body = Value::Object(Map::new());
        return merge(body, patch);
    };
    for (name, value) in patch {
        match value {
            Value::Null => drop(fields.shift_remove(name)),
            Value::Object(patch) => merge(fields.entry(name).or_insert(Value::Null), patch),
            // It goes last, so that the body is the same whether or not it replaced a field of ours.
            value => {
                fields.shift_remove(name);
                fields.insert(name.clone(), value.clone());
            }
        }
    }
}

/// Sets a field of an object if there is a value for it.
fn set(object: &mut Value, field: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value.map(Into::into).filter(|value| !value.is_null()) {
        object[field] = value;
    }
}

/// Reads one response.
pub(crate) trait Decoder: Send {
    /// Takes the data of one event of a stream. If that does not parse, nothing has changed.
    fn event(&mut self, data: &str, output: &mut Output) -> Result<Flow, Fault>;

    /// Takes the data of an event if it can tell without parsing what that says. False if not.
    fn familiar_event(&mut self, _data: &[u8], _output: &mut Output) -> bool {
        false
    }

    /// Takes a whole response that was not streamed.
    fn document(&mut self, body: &str, output: &mut Output) -> Result<(), Fault>;

    /// Gives out whatever it has held back. Called once, however the response ends.
    fn flush(&mut self, _output: &mut Output) {}

    /// Whether no content can follow a finish reason.
    fn finish_is_final(&self) -> bool {
        true
    }
}

pub(crate) enum Flow {
    More,
    /// That was the end marker.
    End,
}

pub(crate) enum Fault {
    Malformed(serde_json::Error),
    /// The provider's error, as JSON.
    Reported(String),
    /// A finish reason that means failure.
    GaveUp(ModelErrorKind, String),
}

impl Fault {
    /// Fails if an `error` field says anything; some servers leave an empty one on every event.
    fn check(error: Option<&RawValue>) -> Result<(), Self> {
        match error.map(RawValue::get) {
            None | Some("{}" | "\"\"" | "false") => Ok(()),
            Some(error) => Err(Self::Reported(error.to_owned())),
        }
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error)
    }
}
