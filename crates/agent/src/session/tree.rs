//! The finished runs of a session, and the conversation at any of them.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    io,
    sync::Arc,
};

use runstream_protocol::{Conversation, Event, Message, RunId, api::RunInfo, legal_history};
use serde::Serialize;

/// A run that has ended. Forks share it.
pub(super) struct FinishedRun {
    pub(super) info: RunInfo,
    /// Its log, without the provisional events.
    pub(super) events: Vec<Event>,
    bytes: usize,
}

/// The conversation after a run, or before the first.
#[derive(Clone)]
struct Snapshot {
    after: Option<RunId>,
    conversation: Arc<Conversation>,
}

pub(super) struct Tree {
    runs: HashMap<RunId, Arc<FinishedRun>>,
    /// Oldest first, so a parent comes before its children.
    order: VecDeque<RunId>,
    log_bytes: usize,
    start: Snapshot,
    /// Stands for the runs that [`Tree::trim`] took from the start of a branch.
    trimmed: Option<Snapshot>,
    /// The one last asked for, so that an ordinary turn folds one log.
    latest: Snapshot,
}

impl Tree {
    pub(super) fn new(history: Vec<Message>) -> Self {
        let history = legal_history(history);
        let conversation = Arc::new(Conversation { history, ..Conversation::default() });
        Self::empty(Snapshot { after: None, conversation })
    }

    fn empty(start: Snapshot) -> Self {
        Self {
            runs: HashMap::new(),
            order: VecDeque::new(),
            log_bytes: 0,
            trimmed: None,
            latest: start.clone(),
            start,
        }
    }

    pub(super) fn get(&self, id: &RunId) -> Option<&FinishedRun> {
        self.runs.get(id).map(Arc::as_ref)
    }

    /// Whether the conversation can go on from this run.
    pub(super) fn contains(&self, id: &RunId) -> bool {
        self.runs.contains_key(id) || self.trimmed_through(Some(id)).is_some()
    }

    fn trimmed_through(&self, id: Option<&RunId>) -> Option<&Snapshot> {
        self.trimmed.as_ref().filter(|trimmed| trimmed.after.as_ref() == id)
    }

    /// Oldest first.
    pub(super) fn runs(&self) -> impl Iterator<Item = &FinishedRun> {
        self.order.iter().filter_map(|id| self.get(id))
    }

    /// The run, its parent, and so on back to the first that is kept.
    pub(super) fn ancestry(&self, id: Option<&RunId>) -> impl Iterator<Item = &Arc<FinishedRun>> {
        let last = id.and_then(|id| self.runs.get(id));
        std::iter::successors(last, |run| self.runs.get(run.info.parent.as_ref()?))
    }

    pub(super) fn insert(&mut self, info: RunInfo, mut events: Vec<Event>) {
        events.shrink_to_fit();
        let bytes = size_of::<FinishedRun>() + size_of_val(&*events) + json_len(&(&info, &events));
        self.push(Arc::new(FinishedRun { info, events, bytes }));
    }

    fn push(&mut self, run: Arc<FinishedRun>) {
        self.log_bytes += run.bytes;
        self.order.push_back(run.info.id.clone());
        self.runs.insert(run.info.id.clone(), run);
    }

    /// What a run with this parent begins with.
    pub(super) fn conversation(&mut self, parent: Option<&RunId>) -> &Conversation {
        let is_new = |run: &&Arc<FinishedRun>| Some(&run.info.id) != self.latest.after.as_ref();
        let to_fold: Vec<_> = self.ancestry(parent).take_while(is_new).cloned().collect();
        let from = to_fold.last().map_or(parent, |first| first.info.parent.as_ref());
        if from != self.latest.after.as_ref() {
            self.latest = self.trimmed_through(from).unwrap_or(&self.start).clone();
        }
        to_fold.iter().rev().for_each(|run| self.latest.add(run));
        &self.latest.conversation
    }

    /// A tree of only the branch that ends here.
    pub(super) fn fork(&self, from: Option<&RunId>) -> Self {
        let mut fork = Self::empty(self.start.clone());
        let branch: Vec<_> = self.ancestry(from).collect();
        let root = branch.last().map_or(from, |first| first.info.parent.as_ref());
        fork.trimmed = self.trimmed_through(root).cloned();
        if self.latest.after.as_ref() == from {
            fork.latest = self.latest.clone();
        }
        branch.into_iter().rev().for_each(|run| fork.push(run.clone()));
        fork
    }

    /// Drops the oldest logs if there are more than `max_bytes` of them. The conversation at `head`
    /// stays as it is. A quarter more goes than must, so that most turns do not walk the tree.
    pub(super) fn trim(&mut self, max_bytes: usize, head: Option<&RunId>) {
        if self.log_bytes <= max_bytes {
            return;
        }
        self.conversation(head);
        let branch: HashSet<_> = self.ancestry(head).map(|run| run.info.id.clone()).collect();
        while self.log_bytes > max_bytes - max_bytes / 4
            && let Some(run) = self.order.pop_front().and_then(|id| self.remove(&id))
        {
            if branch.contains(&run.info.id) {
                let before = self.trimmed.take().filter(|it| it.after == run.info.parent);
                self.trimmed.insert(before.unwrap_or_else(|| self.start.clone())).add(&run);
            }
        }
        for id in std::mem::take(&mut self.order) {
            let parent = self.get(&id).and_then(|run| run.info.parent.as_ref());
            if parent.is_none_or(|parent| self.contains(parent)) {
                self.order.push_back(id);
            } else {
                self.remove(&id);
            }
        }
    }

    fn remove(&mut self, id: &RunId) -> Option<Arc<FinishedRun>> {
        self.runs.remove(id).inspect(|run| self.log_bytes -= run.bytes)
    }

    /// The logs, and each conversation that is kept beside them.
    pub(super) fn byte_len(&self) -> usize {
        let mut seen = HashSet::new();
        let snapshots = [&self.start, &self.latest].into_iter().chain(&self.trimmed);
        let distinct = snapshots.filter(|it| seen.insert(Arc::as_ptr(&it.conversation)));
        self.log_bytes + distinct.map(|it| json_len(&*it.conversation)).sum::<usize>()
    }
}

impl Snapshot {
    fn add(&mut self, run: &FinishedRun) {
        Arc::make_mut(&mut self.conversation).add(&run.events);
        self.after = Some(run.info.id.clone());
    }
}

pub(super) fn json_len(value: &impl Serialize) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).ok();
    counter.0
}
