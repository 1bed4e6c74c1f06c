//! A thread's earlier turns, for a page that has just been opened.

use axum::response::{IntoResponse, Response};
use runstream_host::{HostError, Tenant};
use runstream_protocol::{
    EventKind, Message, Role, RunId, SessionId,
    api::{MessageQuery, RunInfo},
};
use runstream_upstream::ag_ui::{History, Transcript};
use serde_json::json;

use super::request::AgUiRequest;
use crate::formats::{
    context,
    log::{Load, Stored},
};

/// Adds a run's message under an id that leads back to the run, if the message is an answer.
fn add(history: &mut History, run: &RunId, number: usize, message: &Message) {
    match message.role {
        Role::Assistant => history.add(message, &format!("{run}-m{number}")),
        _ => history.add(&context::written(message), &format!("input-{number}-{run}")),
    }
}

/// What comes before a run's answer.
pub(super) struct Earlier {
    history: History,
    /// The run's input with its long texts loaded, if it has been logged.
    input: Option<Vec<Message>>,
}

impl Earlier {
    pub(super) async fn load(
        tenant: &Tenant,
        session: &SessionId,
        run: &RunInfo,
    ) -> Result<Self, HostError> {
        let (mut history, mut query) = (History::default(), MessageQuery::default());
        query.head.clone_from(&run.parent);
        while query.head.is_some() {
            let page = tenant.messages(session, query.clone()).await?;
            for turn in page.data.chunk_by(|one, next| one.run_id == next.run_id) {
                for (number, entry) in turn.iter().enumerate().filter(|(_, entry)| !entry.notice) {
                    add(&mut history, &entry.run_id, number, &entry.message);
                }
            }
            query.cursor = page.next_cursor;
            query.head.take_if(|_| query.cursor.is_none());
        }
        let first = Stored::open(tenant, &run.id, Load::AllText).await?.next().await?;
        let input = first.and_then(|first| match first.kind {
            EventKind::RunStarted { input, .. } => Some(input),
            _ => None,
        });
        Ok(Self { history, input })
    }

    /// What a page holds as the run begins with this input.
    pub(super) fn with_input(mut self, run: &RunId, logged: &[Message]) -> Transcript {
        for (number, message) in self.input.as_deref().unwrap_or(logged).iter().enumerate() {
            add(&mut self.history, run, number, message);
        }
        self.history.finish()
    }
}

/// The response to a page that opens a thread with no messages.
pub(super) fn nothing(request: &AgUiRequest) -> Response {
    let frames = ["RUN_STARTED", "RUN_FINISHED"].map(|kind| {
        let frame = json!({"type": kind, "threadId": request.thread_id, "runId": request.run_id});
        format!("data: {frame}\n\n")
    });
    ([("content-type", "text/event-stream"), ("cache-control", "no-store")], frames.concat())
        .into_response()
}
