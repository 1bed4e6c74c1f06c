//! What the loop needs from a model.

mod error;
mod provider_tool;
mod settings;
mod span;

use std::{pin::Pin, sync::Arc};

use futures_util::Stream;
use runstream_protocol::{
    File, Finish, Message, Part, ProviderData, Source, ToolDefinition, Usage,
};
use serde_json::Value;

use crate::Secrets;
pub use error::{ModelError, ModelErrorKind};
pub use provider_tool::{ProviderTool, ProviderToolName};
pub use runstream_protocol::ToolChoice;
pub use settings::{ModelSettings, ReasoningEffort};
pub use span::Span;

/// One response, as it is written. Dropping it must stop the work behind it.
pub type ModelStream = Pin<Box<dyn Stream<Item = Result<ModelEvent, ModelError>> + Send>>;

/// Something that continues a conversation.
///
/// A model makes one attempt. Retries, fallbacks, call ids and the parsing of arguments are the
/// loop's job.
pub trait Model: Send + Sync + 'static {
    /// The name that events give it, such as `openai:gpt-5`.
    fn name(&self) -> &str;

    /// Starts a response. Nothing is sent before the stream is first polled, and it is read no
    /// faster than it is polled.
    ///
    /// The stream must end after an error. If it ends with no error and no
    /// [`ModelEvent::Finish`], the response counts as truncated.
    fn stream(&self, request: ModelRequest<'_>) -> ModelStream;

    /// How many tokens a prompt and its response can hold together, if that is known.
    fn context_window(&self) -> Option<u64> {
        None
    }

    /// False for a file that the model is known not to take. It is sent a note in its place, and
    /// the user is told.
    fn accepts(&self, file: &File) -> bool {
        let _ = file;
        true
    }

    /// Says why not, if its provider cannot run this tool with these options. `beside_tools` is
    /// whether the model is offered tools of the agent's as well.
    fn check_provider_tool(&self, tool: &ProviderTool, beside_tools: bool) -> Result<(), String> {
        let _ = (tool, beside_tools);
        Err("It has no tools of its own.".into())
    }

    /// The price of `usage` in US dollars, if that is known.
    fn cost_usd(&self, usage: &Usage) -> Option<f64> {
        let _ = usage;
        None
    }
}

impl<M: Model + ?Sized> Model for Arc<M> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn stream(&self, request: ModelRequest<'_>) -> ModelStream {
        (**self).stream(request)
    }

    fn context_window(&self) -> Option<u64> {
        (**self).context_window()
    }

    fn accepts(&self, file: &File) -> bool {
        (**self).accepts(file)
    }

    fn check_provider_tool(&self, tool: &ProviderTool, beside_tools: bool) -> Result<(), String> {
        (**self).check_provider_tool(tool, beside_tools)
    }

    fn cost_usd(&self, usage: &Usage) -> Option<f64> {
        (**self).cost_usd(usage)
    }
}

/// What a model is asked.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ModelRequest<'a> {
    /// The system prompt; may be empty.
    pub instructions: &'a str,
    /// The conversation. Every assistant message with calls is followed by one `tool` message that
    /// answers them in order, and arguments are objects. Roles need not alternate, single parts
    /// may be blank, and provider data may come from any provider.
    pub messages: &'a [Message],
    /// The tools on offer.
    pub tools: &'a [ToolDefinition],
    /// Sampling and other settings.
    pub settings: &'a ModelSettings,
    /// The JSON Schema that the answer must fit. The instructions already say so and the loop
    /// checks it, so a model that cannot enforce it may ignore it.
    pub output_schema: Option<&'a Value>,
    /// The same for every request of one conversation, so that a provider can find its cached
    /// prompt. It has at most 64 letters and digits, and says nothing about the user.
    pub cache_key: Option<&'a str>,
    /// Those of the run's user, for a model that signs in as them. They are no part of the prompt.
    pub secrets: &'a Secrets,
    /// Where `messages` lie, unless a wrapper has replaced them since.
    pub(crate) shared: Option<&'a Arc<Vec<Message>>>,
}

impl<'a> ModelRequest<'a> {
    /// A request with no instructions, tools or output schema.
    pub fn new(messages: &'a [Message], settings: &'a ModelSettings) -> Self {
        static NO_SECRETS: Secrets = Secrets::NONE;
        Self {
            secrets: &NO_SECRETS,
            instructions: "",
            messages,
            tools: &[],
            settings,
            output_schema: None,
            cache_key: None,
            shared: None,
        }
    }

    /// The messages, for a stream that needs them after [`Model::stream`] has returned. Those of
    /// the loop are not copied.
    pub fn shared_messages(&self) -> Arc<Vec<Message>> {
        let same = self.shared.filter(|shared| std::ptr::eq(shared.as_slice(), self.messages));
        same.map_or_else(|| Arc::new(self.messages.to_vec()), Arc::clone)
    }
}

/// One piece of a response.
///
/// A response is made of blocks, and each becomes one part of the message, in the order in which
/// they first appear. A block's number only tells it from the others, which may interleave with it.
/// The first event of a block fixes its kind.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ModelEvent {
    /// More answer text. Empty text opens the block without showing anything.
    Text {
        /// The block.
        block: usize,
        /// What to add to it.
        text: String,
    },
    /// More readable reasoning. Empty text opens the block without showing anything.
    Reasoning {
        /// The block.
        block: usize,
        /// What to add to it.
        text: String,
    },
    /// Opens a call that the runtime is to run.
    ToolCall {
        /// The block.
        block: usize,
        /// The tool's name.
        tool: String,
    },
    /// More of an open call's arguments. None at all, or `null`, means `{}`.
    ToolInput {
        /// The call's block.
        block: usize,
        /// A piece of JSON text.
        text: String,
    },
    /// Sets what the provider wants back with a block, in place of any earlier data. As the first
    /// event of a block, it makes an opaque part.
    ProviderData {
        /// The block.
        block: usize,
        /// The data. It holds no copy of answer text, which a guardrail may have to rewrite.
        data: ProviderData,
    },
    /// The block's text or arguments are whole. Optional, except that when a response ends at the
    /// output limit, a call with no arguments counts as cut off unless this was sent for it.
    BlockEnd {
        /// The block.
        block: usize,
    },
    /// A part that comes whole: a file that the model made, a call that its provider runs, or the
    /// result of one. A call with an empty id is given one, and a result with an empty id answers
    /// the first call of its tool that has none.
    Part(Box<Part>),
    /// The text so far cites a source.
    Source {
        /// The source. Its own `start` and `end` are not read.
        source: Box<Source>,
        /// What it supports.
        span: Span,
    },
    /// Usage so far, in place of any earlier figures. If it has no cost, the loop asks
    /// [`Model::cost_usd`].
    Usage(Usage),
    /// The response used something that has no known price, such as a search, so its cost is unknown.
    Unpriced,
    /// The response is whole: `Stop`, `Length`, `Refusal` or `Continue`. The loop works out
    /// `ToolCalls` from the content. It reads on to the end of the stream, for usage and errors.
    Finish(Finish),
}
