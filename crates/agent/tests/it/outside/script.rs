//! A scripted outside agent.

use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};

use crate::support::*;

/// What the endpoint does next.
#[derive(Clone, Debug)]
pub(crate) enum Move {
    Send(UpstreamEvent),
    Wait(u64),
}

/// Gives each request the next response. One with no `Finish` is cut short.
#[derive(Clone, Default)]
pub(crate) struct Endpoint {
    responses: Vec<Vec<Move>>,
    retry_safe: bool,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Endpoint {
    pub(crate) fn new(responses: impl IntoIterator<Item = Vec<Vec<Move>>>) -> Self {
        Self { responses: responses.into_iter().map(|it| it.concat()).collect(), ..Self::default() }
    }

    pub(crate) fn retry_safe(self) -> Self {
        Self { retry_safe: true, ..self }
    }

    pub(crate) fn builder(&self) -> AgentBuilder {
        Agent::outside(self.clone())
    }

    pub(crate) fn agent(&self) -> Agent {
        self.builder().build().unwrap()
    }

    /// Of each request that was sent, its messages in outline and its decisions.
    pub(crate) fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

pub(crate) fn in_outline(messages: &[Message]) -> Vec<String> {
    let part = |part: &Part| match &part.kind {
        PartKind::Text { text, .. } => text.clone(),
        PartKind::ToolCall(call) => format!("{}()", call.call_id),
        PartKind::ToolResult(it) if it.is_error => format!("{}!", it.call_id),
        PartKind::ToolResult(it) => format!("{}={}", it.call_id, it.output),
        PartKind::Data(data) => format!("<{}>", data.name),
        _ => "_".into(),
    };
    messages.iter().map(|it| it.parts.iter().map(part).collect::<Vec<_>>().join(" ")).collect()
}

impl Upstream for Endpoint {
    fn format(&self) -> &str {
        "script"
    }

    fn is_retry_safe(&self) -> bool {
        self.retry_safe
    }

    fn stream(&self, request: UpstreamRequest<'_>) -> UpstreamStream {
        let decisions = request.decisions.iter().map(|it| json!([it.call.call_id, it.decision]));
        let seen = json!([in_outline(request.messages), decisions.collect::<Vec<_>>()]);
        let this = self.clone();
        let moves = stream::once(async move {
            let mut requests = this.requests.lock().unwrap();
            requests.push(seen);
            stream::iter(this.responses.get(requests.len() - 1).cloned().unwrap_or_default())
        });
        Box::pin(moves.flatten().filter_map(async |next| match next {
            Move::Send(event) => Some(Ok(event)),
            Move::Wait(time) => {
                tokio::time::sleep(seconds(time)).await;
                None
            }
        }))
    }
}

pub(crate) fn send(event: UpstreamEvent) -> Vec<Move> {
    vec![Move::Send(event)]
}

pub(crate) fn wait(seconds: u64) -> Vec<Move> {
    vec![Move::Wait(seconds)]
}

pub(crate) fn step() -> Vec<Move> {
    send(UpstreamEvent::Step)
}

pub(crate) fn text(block: usize, text: &str) -> Vec<Move> {
    send(UpstreamEvent::Text { block, text: text.into() })
}

pub(crate) fn open(block: usize, id: &str) -> Vec<Move> {
    send(UpstreamEvent::Call { block, id: id.into(), tool: "act".into() })
}

pub(crate) fn close(block: usize) -> Vec<Move> {
    send(UpstreamEvent::CallEnd { block, arguments: Some(what("it")) })
}

pub(crate) fn call(block: usize, id: &str) -> Vec<Move> {
    let arguments = send(UpstreamEvent::Arguments { block, text: "{}".into() });
    [open(block, id), arguments, close(block)].concat()
}

pub(crate) fn result(id: &str, output: &str) -> Vec<Move> {
    send(UpstreamEvent::Result { id: id.into(), outcome: CallOutcome::Output(output.into()) })
}

pub(crate) fn ask(id: &str, reason: InputReason) -> Vec<Move> {
    send(UpstreamEvent::Ask { id: id.into(), reason, caution: None })
}

pub(crate) fn data(name: &str, value: impl Into<Value>) -> Vec<Move> {
    send(UpstreamEvent::Data(Data::new(name, value.into())))
}

pub(crate) fn finish() -> Vec<Move> {
    send(UpstreamEvent::Finish(Finish::Stop))
}

/// Runs one call, asks for approval of another, and answers once that is decided.
pub(crate) fn approving() -> Endpoint {
    let calls = [call(1, "a"), call(2, "b"), ask("b", InputReason::Approval)].concat();
    Endpoint::new([
        vec![text(0, "On it."), data("plan", 1), calls, wait(1), result("a", "done"), finish()],
        vec![result("b", "paid"), step(), text(0, "All "), text(0, "done."), finish()],
    ])
}
