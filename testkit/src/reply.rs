use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde_json::Value;

use crate::{Dialect, render::render};

/// Holds replies back until a test opens it.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets every reply that waits here, now or later, go on.
    pub fn open(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_open(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

/// What the mock answers to one request, in whichever dialect that request has.
///
/// Steps play in order: `Reply::new().text("Hel").hold(&gate).text("lo")`. Unless a step breaks
/// off, the reply then ends properly, with a usage of 10 input and 5 output tokens.
#[derive(Clone, Debug)]
pub struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) steps: Vec<Step>,
    pub(crate) form: Form,
    pub(crate) finish: Finish,
    pub(crate) usage: Option<(u64, u64)>,
    pub(crate) before_headers: Option<Action>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Form {
    AsAsked,
    Json,
    Raw,
    Error(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finish {
    Stop,
    Length,
    Refusal,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Text(String),
    Reasoning(String),
    Call { tool: String, arguments: String },
    Error { status: u16, message: String },
    Do(Action),
}

/// What happens on the socket.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Send(Vec<u8>),
    Hold(Gate),
    Pause(Duration),
    EndBody,
    Cut,
}

impl Default for Reply {
    fn default() -> Self {
        Self {
            status: 200,
            headers: Vec::new(),
            steps: Vec::new(),
            form: Form::AsAsked,
            finish: Finish::Stop,
            usage: Some((10, 5)),
            before_headers: None,
        }
    }
}

impl Reply {
    /// What the mock signs reasoning with, in the dialects that have signatures.
    pub const SIGNATURE: &str = "bW9jay1zaWduYXR1cmU=";

    /// A successful reply with no content yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// An HTTP error with the dialect's own error body.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self { status, form: Form::Error(message.into()), ..Self::new() }
    }

    /// Exactly this body, as an event stream unless a `content-type` header is set.
    pub fn raw(body: impl Into<Vec<u8>>) -> Self {
        Self { form: Form::Raw, ..Self::new() }.bytes(body)
    }

    /// Sends nothing, not even headers, until the client hangs up.
    pub fn silence() -> Self {
        Self::new().after(&Gate::new())
    }

    /// Closes the connection without an answer.
    pub fn hang_up() -> Self {
        Self { before_headers: Some(Action::Cut), ..Self::new() }
    }

    /// Sends nothing, not even headers, until the gate opens.
    pub fn after(self, gate: &Gate) -> Self {
        Self { before_headers: Some(Action::Hold(gate.clone())), ..self }
    }

    /// Sets the HTTP status.
    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Adds a response header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.to_owned()));
        self
    }

    /// One delta of answer text.
    pub fn text(self, text: impl Into<String>) -> Self {
        self.step(Step::Text(text.into()))
    }

    /// One delta of answer text for each item.
    pub fn deltas(self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        texts.into_iter().fold(self, Self::text)
    }

    /// One delta of reasoning. Its block is signed where the dialect has signatures.
    pub fn reasoning(self, text: impl Into<String>) -> Self {
        self.step(Step::Reasoning(text.into()))
    }

    /// A tool call. Ids start again in each reply, as they do on some real servers.
    pub fn call(self, tool: impl Into<String>, arguments: Value) -> Self {
        self.raw_call(tool, arguments.to_string())
    }

    /// A tool call whose arguments need not be JSON. Gemini can only leave such a call unfinished.
    pub fn raw_call(self, tool: impl Into<String>, arguments: impl Into<String>) -> Self {
        self.step(Step::Call { tool: tool.into(), arguments: arguments.into() })
    }

    /// These bytes, as one HTTP chunk.
    pub fn bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.step(Step::Do(Action::Send(bytes.into())))
    }

    /// Ends with the in-stream twin of an HTTP error.
    pub fn error_event(self, status: u16, message: impl Into<String>) -> Self {
        self.step(Step::Error { status, message: message.into() })
    }

    /// Waits here until the gate opens or the client hangs up.
    pub fn hold(self, gate: &Gate) -> Self {
        self.step(Step::Do(Action::Hold(gate.clone())))
    }

    /// Waits here until the client hangs up.
    pub fn stall(self) -> Self {
        self.hold(&Gate::new())
    }

    /// Waits here for a time.
    pub fn pause(self, time: Duration) -> Self {
        self.step(Step::Do(Action::Pause(time)))
    }

    /// Closes the connection here, in the middle of the HTTP body.
    pub fn cut(self) -> Self {
        self.step(Step::Do(Action::Cut))
    }

    /// Ends the HTTP body properly here, with no finish reason or end marker.
    pub fn stop_short(self) -> Self {
        self.step(Step::Do(Action::EndBody))
    }

    /// Finishes at the output limit.
    pub fn length(self) -> Self {
        Self { finish: Finish::Length, ..self }
    }

    /// Finishes as a refusal.
    pub fn refusal(self) -> Self {
        Self { finish: Finish::Refusal, ..self }
    }

    /// Sets the reported usage.
    pub fn usage(self, input_tokens: u64, output_tokens: u64) -> Self {
        Self { usage: Some((input_tokens, output_tokens)), ..self }
    }

    /// Reports no usage.
    pub fn no_usage(self) -> Self {
        Self { usage: None, ..self }
    }

    /// Answers with one JSON document even if the request asks for a stream.
    pub fn plain_json(self) -> Self {
        Self { form: Form::Json, ..self }
    }

    /// The body that a streaming request in `dialect` would get, leaving out waits and cuts.
    pub fn stream_bytes(&self, dialect: Dialect) -> Vec<u8> {
        let (_, actions) = render(self, dialect, true);
        let sent = actions.into_iter().flat_map(|action| match action {
            Action::Send(bytes) => bytes,
            _ => Vec::new(),
        });
        sent.collect()
    }

    fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}
