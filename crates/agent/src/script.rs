//! A model that plays a script, for testing agents with no network.

use std::{collections::VecDeque, fmt, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use runstream_protocol::{
    File, Finish, Message, Part, ProviderToolCall, ProviderToolResult, Source, ToolDefinition,
    Usage,
};
use serde_json::Value;

use crate::{
    Model, ModelError, ModelErrorKind, ModelEvent, ModelRequest, ModelSettings, ModelStream,
    ProviderTool, Span,
};

type Responder = dyn Fn(&ScriptRequest) -> Reply + Send + Sync;

/// A model that gives prepared replies, one for each request, and records what it was asked.
/// Clones share the replies and the record.
#[derive(Clone)]
#[must_use]
pub struct Script {
    name: String,
    replies: Arc<Mutex<VecDeque<Reply>>>,
    responder: Option<Arc<Responder>>,
    requests: Arc<Mutex<Vec<ScriptRequest>>>,
    dollars_per_token: Option<f64>,
}

/// One request that a [`Script`] received.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ScriptRequest {
    /// The system prompt.
    pub instructions: String,
    /// The conversation.
    pub messages: Vec<Message>,
    /// The tools on offer.
    pub tools: Vec<ToolDefinition>,
    /// The request's settings.
    pub settings: ModelSettings,
}

impl Script {
    /// A script with no replies yet. A request past its last reply fails the run.
    pub fn new() -> Self {
        Self {
            name: "script".into(),
            replies: Arc::default(),
            responder: None,
            requests: Arc::default(),
            dollars_per_token: None,
        }
    }

    /// A script that works out its reply from each request, once any prepared ones are used up.
    pub fn from_fn(responder: impl Fn(&ScriptRequest) -> Reply + Send + Sync + 'static) -> Self {
        Self { responder: Some(Arc::new(responder)), ..Self::new() }
    }

    /// Sets the model's name in events. The default is `script`.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Gives input and output tokens a price, in US dollars for a million.
    pub fn priced(self, dollars_per_million: f64) -> Self {
        Self { dollars_per_token: Some(dollars_per_million / 1e6), ..self }
    }

    /// Adds a reply that is this text, streamed word by word.
    pub fn says(self, text: impl AsRef<str>) -> Self {
        self.reply(Reply::new().text(text))
    }

    /// Adds a reply that calls one tool.
    pub fn calls(self, tool: impl Into<String>, arguments: Value) -> Self {
        self.reply(Reply::new().call(tool, arguments))
    }

    /// Adds a request that fails.
    pub fn fails(self, kind: ModelErrorKind, message: impl Into<String>) -> Self {
        self.reply(Reply::new().fail(ModelError::new(kind, message)))
    }

    /// Adds any reply.
    pub fn reply(self, reply: Reply) -> Self {
        self.replies.lock().push_back(reply);
        self
    }

    /// The requests so far, oldest first.
    pub fn requests(&self) -> Vec<ScriptRequest> {
        self.requests.lock().clone()
    }
}

impl Default for Script {
    fn default() -> Self {
        Self::new()
    }
}

impl Model for Script {
    fn name(&self) -> &str {
        &self.name
    }

    fn stream(&self, request: ModelRequest<'_>) -> ModelStream {
        let request = ScriptRequest {
            instructions: request.instructions.to_owned(),
            messages: request.messages.to_vec(),
            tools: request.tools.to_vec(),
            settings: request.settings.clone(),
        };
        let prepared = self.replies.lock().pop_front();
        let reply = prepared.or_else(|| Some(self.responder.as_ref()?(&request)));
        let mut requests = self.requests.lock();
        requests.push(request);
        let reply = reply.unwrap_or_else(|| {
            let message = format!("The script has no reply for request {}.", requests.len());
            Reply::new().fail(ModelError::new(ModelErrorKind::InvalidRequest, message))
        });
        reply.play()
    }

    fn check_provider_tool(&self, _: &ProviderTool, _: bool) -> Result<(), String> {
        Ok(())
    }

    fn cost_usd(&self, usage: &Usage) -> Option<f64> {
        Some(self.dollars_per_token? * usage.total_tokens() as f64)
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").field("name", &self.name).finish_non_exhaustive()
    }
}

/// One response of a [`Script`], in the order in which it is built.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply {
    moves: Vec<Move>,
    blocks: usize,
    end: Option<Result<ModelEvent, ModelError>>,
}

#[derive(Clone, Debug)]
enum Move {
    Send(ModelEvent),
    Wait(Duration),
    Hang,
}

impl Reply {
    /// An empty response that ends normally.
    pub fn new() -> Self {
        Self { moves: Vec::new(), blocks: 0, end: Some(Ok(ModelEvent::Finish(Finish::Stop))) }
    }

    /// Adds text, streamed word by word.
    pub fn text(self, text: impl AsRef<str>) -> Self {
        self.deltas(text.as_ref().split_inclusive(' '))
    }

    /// Adds text, streamed in exactly these pieces.
    pub fn deltas<S: Into<String>>(self, pieces: impl IntoIterator<Item = S>) -> Self {
        let block = self.blocks;
        self.block(pieces.into_iter().map(|text| ModelEvent::Text { block, text: text.into() }))
    }

    /// Adds reasoning, streamed word by word.
    pub fn reasoning(self, text: impl AsRef<str>) -> Self {
        let (block, words) = (self.blocks, text.as_ref().split_inclusive(' '));
        self.block(words.map(|word| ModelEvent::Reasoning { block, text: word.into() }))
    }

    /// Adds a call.
    pub fn call(self, tool: impl Into<String>, arguments: Value) -> Self {
        self.raw_call(tool, arguments.to_string())
    }

    /// Adds a call whose arguments are this text, which need not be JSON.
    pub fn raw_call(self, tool: impl Into<String>, arguments: impl Into<String>) -> Self {
        let (block, tool, text) = (self.blocks, tool.into(), arguments.into());
        self.block([ModelEvent::ToolCall { block, tool }, ModelEvent::ToolInput { block, text }])
    }

    /// Cites a source for these words of the text so far, or for all of it if they are empty.
    pub fn cite(self, words: impl Into<String>, source: Source) -> Self {
        let span = Span::Words { text: words.into(), near: usize::MAX };
        self.event(ModelEvent::Source { source: Box::new(source), span })
    }

    /// Adds a web search that the provider ran, and what it found.
    pub fn search(self, query: &str, found: impl IntoIterator<Item = Source>) -> Self {
        let call = ProviderToolCall::new("", "web_search", serde_json::json!({"query": query}));
        let mut result = ProviderToolResult::new("", "web_search", "", false);
        result.sources.extend(found);
        self.part(call).part(result)
    }

    /// Adds a file that the model made, such as an image.
    pub fn file(self, file: File) -> Self {
        self.part(file)
    }

    fn part(self, part: impl Into<Part>) -> Self {
        self.event(ModelEvent::Part(Box::new(part.into())))
    }

    /// Reports usage. Without it, the loop estimates.
    pub fn usage(self, usage: Usage) -> Self {
        self.event(ModelEvent::Usage(usage))
    }

    /// Sends any event. The other methods number their blocks 0, 1, 2…
    pub fn event(mut self, event: ModelEvent) -> Self {
        self.moves.push(Move::Send(event));
        self
    }

    /// Is silent for a while.
    pub fn wait(mut self, time: Duration) -> Self {
        self.moves.push(Move::Wait(time));
        self
    }

    /// Is silent from here on, until the run is stopped.
    pub fn hang(mut self) -> Self {
        self.moves.push(Move::Hang);
        self
    }

    /// Ends with this finish, such as [`Finish::Length`].
    pub fn finish(self, finish: Finish) -> Self {
        Self { end: Some(Ok(ModelEvent::Finish(finish))), ..self }
    }

    /// Ends with an error.
    pub fn fail(self, error: ModelError) -> Self {
        Self { end: Some(Err(error)), ..self }
    }

    /// Stops with no ending, as a cut connection does.
    pub fn cut(self) -> Self {
        Self { end: None, ..self }
    }

    fn block(mut self, events: impl IntoIterator<Item = ModelEvent>) -> Self {
        self.moves.extend(events.into_iter().map(Move::Send));
        self.blocks += 1;
        self
    }

    /// The response, for a model that gets its replies some other way.
    pub fn play(self) -> ModelStream {
        let moves = stream::iter(self.moves).filter_map(|next| async {
            match next {
                Move::Send(event) => return Some(Ok(event)),
                Move::Wait(time) => tokio::time::sleep(time).await,
                Move::Hang => std::future::pending().await,
            }
            None
        });
        Box::pin(moves.chain(stream::iter(self.end)))
    }
}

impl Default for Reply {
    fn default() -> Self {
        Self::new()
    }
}
