use std::{fmt, str::FromStr};

use bytes::Bytes;
use runstream_agent::{UpstreamEvent, UpstreamRequest};
use runstream_models::Dialect;
use runstream_protocol::ErrorInfo;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::{
    ag_ui, ai_sdk,
    decode::{Decoder, Reader},
    openai,
};

/// The format of an outside agent's requests and responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// `ai-sdk`: the AI SDK's UI message stream.
    AiSdk,
    /// `ag-ui`: AG-UI over server-sent events.
    AgUi,
    /// `openai-chat`: OpenAI Chat Completions.
    OpenAiChat,
    /// `openai-responses`: OpenAI Responses.
    OpenAiResponses,
}

impl Format {
    /// Every format.
    #[doc(hidden)]
    pub const ALL: &[Self] = &[Self::AiSdk, Self::AgUi, Self::OpenAiChat, Self::OpenAiResponses];

    /// Its name in configuration, on the command line and in events.
    pub const fn name(self) -> &'static str {
        match self {
            Self::AiSdk => "ai-sdk",
            Self::AgUi => "ag-ui",
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
        }
    }

    /// Whether its requests name a model.
    #[doc(hidden)]
    pub fn names_a_model(self) -> bool {
        matches!(self, Self::OpenAiChat | Self::OpenAiResponses)
    }

    /// The body that would be sent, or why there can be none.
    #[doc(hidden)]
    pub fn request(self, request: &UpstreamRequest<'_>) -> Result<Value, String> {
        match self {
            Self::AiSdk => ai_sdk::request(request),
            Self::AgUi => ag_ui::request(request),
            Self::OpenAiChat => Ok(openai::request(Dialect::OpenAiChat, request)),
            Self::OpenAiResponses => Ok(openai::request(Dialect::OpenAiResponses, request)),
        }
    }

    pub(crate) fn decoder(self, request: &UpstreamRequest<'_>) -> Box<dyn Decoder> {
        match self {
            Self::AiSdk => ai_sdk::decoder(request),
            Self::AgUi => ag_ui::decoder(request),
            Self::OpenAiChat => openai::decoder(Dialect::OpenAiChat),
            Self::OpenAiResponses => openai::decoder(Dialect::OpenAiResponses),
        }
    }

    /// The events of a response whose body comes in these reads. The last is `Finish` or an error.
    #[doc(hidden)]
    pub fn play(
        self,
        request: &UpstreamRequest<'_>,
        reads: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Vec<Result<UpstreamEvent, ErrorInfo>> {
        let (mut reader, mut reads) = (Reader::new(self, request), reads.into_iter());
        let mut events = Vec::new();
        while !reader.is_over() {
            match reader.next(&str::to_owned) {
                Some(event) => events.push(event),
                None => reader.push(reads.next().map(|it| Bytes::copy_from_slice(it.as_ref()))),
            }
        }
        events
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|format| format.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|format| format.name()).collect();
            format!("unknown format {name:?}; use one of {}", names.join(", "))
        })
    }
}

impl<'de> Deserialize<'de> for Format {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
