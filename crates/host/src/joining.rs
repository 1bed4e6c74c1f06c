//! Whether a message may steer a session's live run.

use runstream_protocol::{EventKind, RunId, RunOptions, SessionId};
use runstream_store::{Result, Store};
use serde_json::Value;

use crate::{
    driver::Request,
    logs::{self, Past},
};

/// What the message leads to is done with the run's context and options. So it must have that
/// context, and those options if it has any.
pub(crate) async fn may_steer(
    store: &dyn Store,
    (owner, session): (&str, &SessionId),
    run: &RunId,
    message: &Request,
) -> Result<bool> {
    let Some((context, mut options)) = terms(store, run).await? else { return Ok(false) };
    if context.as_ref().unwrap_or(&Value::Null) != message.context.as_ref().unwrap_or(&Value::Null)
    {
        return Ok(false);
    }
    let mut wanted = message.options.clone();
    (wanted.workspace, options.workspace) = (None, None);
    if wanted == RunOptions::default() || wanted == options {
        return Ok(true);
    }
    // A run that has begun also has the rules that earlier turns approved for good.
    let past = Past::before(store, owner, session, run).await?;
    for rules in [&mut wanted.approved, &mut options.approved] {
        rules.retain(|rule| !past.approved.contains(rule));
    }
    Ok(wanted == options)
}

/// The run's context and options: in its request until it begins, and then in its first event.
async fn terms(store: &dyn Store, run: &RunId) -> Result<Option<(Option<Value>, RunOptions)>> {
    if let Some(json) = store.origin(run).await?.request {
        let Request { context, options, .. } = serde_json::from_str(&json)?;
        return Ok(Some((context, options)));
    }
    let lines = logs::following(store, run, 0).await?;
    let first = lines.iter().next().map(|line| line.parse()).transpose()?;
    Ok(match first.map(|event| event.kind) {
        Some(EventKind::RunStarted { context, options, .. }) => Some((context, *options)),
        _ => None,
    })
}
