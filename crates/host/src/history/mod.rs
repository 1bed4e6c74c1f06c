//! From stored logs to what a run begins with. All of it is folded with its blobs left as references,
//! and only those that the model will see are then read.

mod logs;
mod messages;
mod step;

use futures_util::{StreamExt, TryStreamExt, stream};
use runstream_protocol::{Conversation, Event, Message, RunId};
use runstream_store::{PathEnd, Result, Store};
use serde::{Deserialize, Serialize};

pub(crate) use logs::{checkpoint, fold, following, outline, parse, scan};
pub(crate) use messages::{Request, logged_messages, waiting_input, waiting_steering, words_of};
pub(crate) use step::step_request;

use crate::blobs::Blobs;

/// How many logs are read at once.
pub(crate) const CONCURRENT_READS: usize = 4;

/// A snapshot is saved once a turn has had to read this many logs.
const LOGS_PER_SNAPSHOT: usize = 8;

/// The conversation after one run, which saves reading the logs up to it.
#[derive(Default, Serialize, Deserialize)]
struct Snapshot {
    conversation: Conversation,
    /// It follows a run that compacted or set aside, so it stays for branches from earlier turns.
    /// Any other gives way to the next on its branch, which holds all that it does.
    is_kept: bool,
}

/// What the branch that ends with this finished run leaves to the next: its latest snapshot, and the
/// few logs since. So nothing is read that a compaction has taken from the model's view.
pub(crate) async fn conversation_after(store: &dyn Store, last: &RunId) -> Result<Conversation> {
    let Folded { snapshot, is_long, replaces } = fold_branch(store, last).await?;
    if snapshot.is_kept || is_long {
        store.save_snapshot(last, serde_json::to_vec(&snapshot)?, replaces).await?;
    }
    Ok(snapshot.conversation)
}

struct Folded {
    snapshot: Snapshot,
    /// It took enough logs to be worth saving.
    is_long: bool,
    /// The run whose snapshot this one makes needless.
    replaces: Option<RunId>,
}

async fn fold_branch(store: &dyn Store, last: &RunId) -> Result<Folded> {
    let mut path = store.path(last, PathEnd::Snapshot).await?;
    let (mut conversation, mut replaces) = (Conversation::default(), None);
    if let Some(first) = path.first()
        && let Some(json) = store.snapshot(first).await?
    {
        let (first, saved) = (path.remove(0), serde_json::from_slice::<Snapshot>(&json)?);
        (conversation, replaces) = (saved.conversation, (!saved.is_kept).then_some(first));
    } else {
        // The snapshot at which the path ended may have been replaced since.
        path = store.path(last, PathEnd::Root).await?;
    }
    let is_long = path.len() >= LOGS_PER_SNAPSHOT;
    let logs = stream::iter(path).map(|run| async move { parse(&outline(store, &run).await?) });
    let (mut logs, mut is_kept) = (logs.buffered(CONCURRENT_READS), false);
    while let Some(events) = logs.try_next().await? {
        is_kept |= conversation.add(&events);
    }
    Ok(Folded { snapshot: Snapshot { conversation, is_kept }, is_long, replaces })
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
