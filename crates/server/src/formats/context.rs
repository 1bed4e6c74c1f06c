//! What a front end tells the model about itself. It follows the user's message, as a part of its
//! own that is never shown as something the user wrote.

use runstream_host::{HostError, Tenant};
use runstream_protocol::{EventKind, Message, Part, PartKind, RunId};

use super::log::{Load, Stored};

const HEADING: &str = "\n\nContext from the application:";

/// Each fact is a description and a value.
pub(super) fn part<'a>(facts: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<Part> {
    let lines: String = facts.into_iter().map(|(about, it)| format!("\n{about}: {it}")).collect();
    (!lines.is_empty()).then(|| Part::text(format!("{HEADING}{lines}")))
}

fn is_context(part: &Part) -> bool {
    matches!(&part.kind, PartKind::Text { text, .. } if text.starts_with(HEADING))
}

/// What the user wrote of a message.
pub(super) fn written(message: &Message) -> Message {
    let parts = message.parts.iter().filter(|part| !is_context(part));
    Message::new(message.role, parts.cloned().collect())
}

/// What to tell a run that goes on, if the context is no longer the one that it was last told.
pub(super) async fn change(
    tenant: &Tenant,
    run: &RunId,
    now: Option<Part>,
) -> Result<Option<Part>, HostError> {
    let (mut log, mut told) = (Stored::open(tenant, run, Load::AllText).await?, None);
    while let Some(event) = log.next().await? {
        let messages = match event.kind {
            EventKind::RunStarted { input, .. } => input,
            EventKind::UserMessage { message, .. } => vec![message],
            _ => continue,
        };
        told = messages.into_iter().flat_map(|one| one.parts).rfind(is_context).or(told);
    }
    let now = now.or_else(|| told.as_ref().map(|_| Part::text(format!("{HEADING} none now."))));
    Ok(now.filter(|now| Some(now) != told.as_ref()))
}
