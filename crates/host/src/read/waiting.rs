//! The messages that wait in a session, as its stream shows them.

use std::collections::HashMap;

use runstream_protocol::{Message, Role, RunId, api::WaitingMessage};
use runstream_store::{Refusal, SessionRow, StoreError};

use super::View;
use crate::history;

const PREVIEW_CHARS: usize = 1000;

/// The session's waiting messages. Only those that are not `known` are read. One that has just been
/// logged or withdrawn is left out.
pub(super) async fn waiting(
    view: &View,
    session: &SessionRow,
    known: &HashMap<(RunId, Option<u64>), String>,
) -> Result<Vec<WaitingMessage>, StoreError> {
    let preview = |messages: &[Message]| {
        let said = messages.iter().filter(|message| message.role == Role::User);
        let text = Vec::from_iter(said.map(Message::typed_text)).join("\n");
        view.source.blobs.inline_part(&text).chars().take(PREVIEW_CHARS).collect::<String>()
    };
    let mut all = Vec::new();
    for run in session.unfinished.iter().filter(|run| run.turn.is_some()) {
        let id = &run.info.id;
        let input = run.request_bytes.map(|_| None);
        let numbers: Vec<_> =
            input.into_iter().chain(run.steering().map(|it| Some(it.number))).collect();
        let known = |number: &Option<u64>| known.get(&(id.clone(), *number)).cloned();
        let mut texts = HashMap::new();
        if numbers.iter().any(|number| known(number).is_none()) {
            let input = match history::waiting_input(&**view.store(), id).await {
                Err(StoreError::Refused(Refusal::UnknownRun(_))) => None,
                input => input?,
            };
            texts.extend(input.map(|input| (None, preview(&input))));
            let steering = history::waiting_steering(&**view.store(), id).await?;
            texts.extend(steering.into_iter().map(|(number, it)| (Some(number), preview(&[it]))));
        }
        all.extend(numbers.into_iter().filter_map(|number| {
            let text = known(&number).or_else(|| texts.remove(&number))?;
            Some(WaitingMessage::new(id.clone(), run.info.parent.clone(), number, text))
        }));
    }
    Ok(all)
}
