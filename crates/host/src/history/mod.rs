//! From stored logs to what a run begins with. All of it is folded with its blobs left as references,
//! and only those that the model will see are then read.

mod logs;
mod messages;

use futures_util::{StreamExt, TryStreamExt, stream};
use runstream_protocol::{Conversation, Event, Message, RunId};
use runstream_store::{PathEnd, Result, Store};

pub(crate) use logs::{checkpoint, fold, following, outline, parse, scan};
pub(crate) use messages::{Request, logged_messages, waiting_input, waiting_steering, words_of};

use crate::blobs::Blobs;

/// How many logs are read at once.
pub(crate) const CONCURRENT_READS: usize = 4;

/// What the branch that ends with this finished run leaves to the next.
///
/// A run that compacts or sets aside rewrites the history, which is then saved as a snapshot. So the
/// logs that are read are those since the latest such run, which the model will see.
pub(crate) async fn conversation_after(store: &dyn Store, last: &RunId) -> Result<Conversation> {
    let mut path = store.path(last, PathEnd::Snapshot).await?;
    let mut conversation = Conversation::default();
    if let Some(first) = path.first()
        && let Some(snapshot) = store.snapshot(first).await?
    {
        conversation = serde_json::from_slice(&snapshot)?;
        path.remove(0);
    }
    let logs = stream::iter(path).map(|run| async move { parse(&outline(store, &run).await?) });
    let (mut logs, mut is_rewritten) = (logs.buffered(CONCURRENT_READS), false);
    while let Some(events) = logs.try_next().await? {
        is_rewritten |= conversation.add(&events);
    }
    if is_rewritten {
        store.save_snapshot(last, serde_json::to_vec(&conversation)?).await?;
    }
    Ok(conversation)
}

/// Reads the blobs that a run needs in order to go on from these events: all but those of messages
/// that it has since taken out of the model's view.
pub(crate) async fn load_for_resuming(
    blobs: &Blobs,
    history: Vec<Message>,
    events: Vec<Event>,
) -> Result<(Vec<Message>, Vec<Event>)> {
    let Some(latest) = events.iter().rposition(|event| event.kind.rewrites_history()) else {
        return blobs.load((history, events)).await;
    };
    let state = fold(&events[latest].run_id, history.clone(), &events);
    let settings = (state.options(), state.context(), state.approved());
    let needed = blobs.ids_in(&(state.view(), state.output(), settings, &events[latest..]))?;
    blobs.load_some((history, events), |id| needed.contains(id)).await
}
