//! What an earlier response leaves to a later one. Its items lack the signatures that its provider
//! wants back, the files that its tools gave and what compaction did, so these are read from its log.

use runstream_host::{HostError, Tenant};
use runstream_protocol::{
    Ending, EventKind, InputRequest, Message, PartKind, Role, RunId, RunState, StopReason,
    api::RunInfo,
};
use serde_json::Value;

use super::{frames::Frames, reading::Reading};
use crate::formats::log::Load;

const KEPT_BACK: &str = "This call did not run, because the client takes one call at a time.";

/// A stored response, and its run as far as that response went.
pub(super) struct Earlier {
    pub(super) run: RunInfo,
    pub(super) has_ended: bool,
    pub(super) output: Vec<Value>,
    /// The calls whose results the client owes.
    pub(super) given: Vec<InputRequest>,
    /// All that its model would see next, without those results.
    pub(super) conversation: Vec<Message>,
    /// What it added to its input, without those results.
    pub(super) steps: Vec<Message>,
}

impl Earlier {
    /// `None` if there is no such response. Its `conversation` begins with this history and input.
    pub(super) async fn read(
        tenant: &Tenant,
        run: &RunId,
        (history, mut whole_input): (Vec<Message>, Vec<Message>),
    ) -> Result<Option<Self>, HostError> {
        let reading = Reading::stored(tenant, run, Load::AnswerWithFiles, Frames::none()).await;
        let mut reading = match reading {
            Err(HostError::UnknownRun(_)) => return Ok(None),
            reading => reading?,
        };
        let mut state = RunState::new(run.clone(), history);
        let fold = reading.catch_up(|mut event| {
            if let EventKind::RunStarted { input, .. } = &mut event.kind {
                *input = std::mem::take(&mut whole_input);
            }
            state.apply(&event);
        });
        fold.await?;
        state.close(Ending::because(StopReason::Cancelled), state.last_time());
        let (mut conversation, mut steps) = state.into_messages();
        let (run, has_ended, output) = (reading.run().clone(), reading.has_ended(), reading.output);
        for messages in [&mut conversation, &mut steps] {
            reopen(messages, &output.given, &output.kept_back);
        }
        let (given, output) = (output.given, output.items.to_vec());
        Ok(Some(Self { run, has_ended, output, given, conversation, steps }))
    }
}

/// Closing the log has answered the client's calls, and said that they may have run.
fn reopen(messages: &mut [Message], given: &[InputRequest], kept_back: &[InputRequest]) {
    let Some(results) = messages.iter_mut().rfind(|message| message.role == Role::Tool) else {
        return;
    };
    results.parts.retain_mut(|part| {
        let PartKind::ToolResult(result) = &mut part.kind else { return true };
        if kept_back.iter().any(|request| request.call_id == result.call_id) {
            result.output = KEPT_BACK.into();
        }
        given.iter().all(|request| request.call_id != result.call_id)
    });
}
