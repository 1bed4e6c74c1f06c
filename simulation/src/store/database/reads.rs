//! Reading runs and sessions.

use std::ops::Range;

use runstream_protocol::{
    RunId, SessionId, Timestamp,
    api::{Page, RunQuery, RunStatus, SessionInfo, SessionQuery},
};
use runstream_store::{
    Amount, BLOB_PART_BYTES, Backlog, KeyUse, Origin, PathEnd, Refusal, Result, RunRow, Runs,
    SessionKey, SessionRow, StoredCommand, paging, words,
};

use super::{Database, Run, Session};

impl Database {
    /// The run as it is read.
    pub fn describe(&self, run: &Run) -> RunRow {
        let mut row = run.row.clone();
        row.info.session_id = run.session.map(|key| self.session_at(key).info.id.clone());
        row.with_progress(run.progress.clone())
    }

    /// The session's own runs and those that it has inherited, by their turns.
    pub fn turns(&self, session: SessionKey) -> Vec<(u64, RunId)> {
        let own = self.stored().filter(|run| run.session == Some(session));
        let own = own.filter_map(|run| Some((run.row.turn?, run.id().clone())));
        let mut turns = Vec::from_iter(own.chain(self.session_at(session).inherited.clone()));
        turns.sort();
        turns
    }

    pub(crate) fn run(&self, owner: String, id: RunId) -> Result<RunRow> {
        let run = self.find(&id).ok().filter(|run| run.owner == owner);
        Ok(self.describe(run.ok_or(Refusal::UnknownRun(id))?))
    }

    pub(crate) fn origin(&self, id: RunId) -> Result<Origin> {
        let run = self.find(&id)?;
        Ok(Origin {
            request: run.request.clone(),
            history: run.history.clone(),
            parent: run.row.turn.and(run.row.info.parent.clone()),
            is_shared: self.sessions.iter().any(|session| session.inherits(&id)),
        })
    }

    pub(crate) fn commands(&self, run: RunId, after: u64) -> Result<Vec<StoredCommand>> {
        let commands = self.find(&run).into_iter().flat_map(|run| &run.commands);
        let parse = |(number, json): (&u64, &String)| {
            Ok(StoredCommand { number: *number, command: serde_json::from_str(json)? })
        };
        commands.filter(|(number, _)| **number > after).map(parse).collect()
    }

    pub(crate) fn blob(&self, id: String, parts: Range<u32>) -> Result<Vec<u8>> {
        let content = self.blobs.get(&id).filter(|_| self.is_held(&id));
        let all = content.into_iter().flat_map(|content| content.chunks(BLOB_PART_BYTES));
        Ok(Vec::from_iter(all.skip(parts.start as usize).take(parts.len())).concat())
    }

    pub(crate) fn key_use(&self, owner: String, key: String) -> Result<Option<KeyUse>> {
        Ok(self.keys.get(&(owner, key)).cloned())
    }

    pub(crate) fn snapshot(&self, run: RunId) -> Result<Option<Vec<u8>>> {
        Ok(self.find(&run).ok().and_then(|run| run.snapshot.clone()))
    }

    pub(crate) fn path(&self, last: RunId, end: PathEnd) -> Result<Vec<RunId>> {
        let is_end = |run: &Run| match &end {
            PathEnd::Root => false,
            PathEnd::Snapshot => run.snapshot.is_some(),
            PathEnd::Run(id) => id == run.id(),
        };
        let ancestors = std::iter::successors(self.find(&last).ok(), |run| {
            self.find(run.row.info.parent.as_ref().filter(|_| !is_end(run))?).ok()
        });
        let mut path = Vec::from_iter(ancestors.map(|run| run.id().clone()));
        path.reverse();
        Ok(path)
    }

    pub(crate) fn has_run(&self, session: SessionKey, run: RunId) -> Result<bool> {
        Ok(self.find(&run).is_ok_and(|run| self.session_at(session).holds(run)))
    }

    pub(crate) fn turn(&self, session: SessionKey, from: u64) -> Result<Option<(u64, RunId)>> {
        Ok(self.turns(session).into_iter().find(|(turn, _)| *turn >= from))
    }

    /// The session without its runs, and whether any of them is unfinished.
    pub(crate) fn session(&self, owner: &str, id: &SessionId) -> Option<(SessionRow, bool)> {
        let session = self.find_session(owner, id.as_str())?;
        let Session { key, version, turns, deleted, .. } = *session;
        let (info, unfinished, others) = (self.info_of(session), Vec::new(), Amount::default());
        let row = SessionRow { key, info, version, turns, deleted, unfinished, others };
        Some((row, !self.unfinished_in(key).is_empty()))
    }

    pub(crate) fn with_runs(&self, row: SessionRow, wanted: Runs) -> SessionRow {
        let runs = self.unfinished_in(row.key);
        let count = if wanted == Runs::First { runs.len().min(1) } else { runs.len() };
        let unfinished = runs[..count].iter().map(|run| self.describe(run)).collect();
        SessionRow { unfinished, others: amount(runs[count..].iter().copied()), ..row }
    }

    pub(crate) fn queued(&self, owner: &str, share: Option<String>, most: usize) -> Amount {
        let runs =
            self.stored().filter(|run| run.owner == owner && run.status() == RunStatus::Queued);
        amount(runs.filter(|run| share.iter().all(|share| *share == run.share)).take(most))
    }

    pub(crate) fn backlog(&self) -> Result<Backlog> {
        let count = |status| self.stored().filter(|run| run.status() == status).count() as u64;
        Ok(Backlog { queued: count(RunStatus::Queued), paused: count(RunStatus::Paused) })
    }

    pub(crate) fn runs(&self, owner: String, query: RunQuery) -> Result<Page<RunRow>> {
        let words = words::search(query.q.as_deref())?;
        let session = query.session_id.as_ref().map(|id| self.find_session(&owner, id.as_str()));
        let runs = self.stored().filter(|run| {
            let info = &run.row.info;
            (run.owner == owner && fits(&query.status, &info.status))
                && fits(&query.agent, &info.agent)
                && (query.user.is_none() || query.user == info.user)
                && session.is_none_or(|session| session.is_some_and(|session| session.holds(run)))
                && query.pending.is_none_or(|pending| pending == self.is_pending(run))
                && is_between(query.since, info.created_at, query.until)
                && words.as_ref().is_none_or(|words| have_all(run.words.iter(), words))
        });
        let runs = runs.map(|run| (self.places[run.id()] as i64 + 1, self.describe(run)));
        page(runs.collect(), query.cursor.as_deref(), query.limit)
    }

    pub(crate) fn sessions(&self, owner: String, query: SessionQuery) -> Result<Page<SessionInfo>> {
        let words = words::search(query.q.as_deref())?;
        let sessions = self.sessions.iter().filter(|session| {
            let (info, turns) = (&session.info, self.turns(session.key));
            let runs = Vec::from_iter(turns.iter().filter_map(|(_, run)| self.ever(run)));
            let texts = runs.iter().flat_map(|run| &run.words);
            (session.owner == owner && !session.deleted && fits(&query.agent, &info.agent))
                && (query.user.is_none() || query.user == info.user)
                && fits(&query.pending, &runs.iter().any(|run| self.is_pending(run)))
                && is_between(query.since, info.updated_at, query.until)
                && words
                    .as_ref()
                    .is_none_or(|words| have_all(texts.chain(&session.title_words), words))
        });
        let sessions = sessions.map(|session| (session.used, self.info_of(session)));
        page(sessions.collect(), query.cursor.as_deref(), query.limit)
    }

    fn info_of(&self, session: &Session) -> SessionInfo {
        let mut info = session.info.clone();
        info.active_run_id = self.active_in(session.key);
        let active = info.active_run_id.as_ref().and_then(|id| self.ever(id));
        info.pending = active.is_some_and(|run| self.is_pending(run));
        info
    }

    fn is_pending(&self, run: &Run) -> bool {
        !run.row.cancelled && !self.describe(run).info.pending.is_empty()
    }
}

impl Session {
    fn inherits(&self, run: &RunId) -> bool {
        self.inherited.values().any(|inherited| inherited == run)
    }

    fn holds(&self, run: &Run) -> bool {
        run.session == Some(self.key) || self.inherits(run.id())
    }
}

pub(super) fn fits<T: PartialEq>(wanted: &Option<T>, value: &T) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted == value)
}

fn is_between(since: Option<Timestamp>, time: Timestamp, until: Option<Timestamp>) -> bool {
    since.is_none_or(|since| since <= time) && until.is_none_or(|until| time < until)
}

fn have_all<'a>(texts: impl Iterator<Item = &'a String> + Clone, words: &[String]) -> bool {
    let said = || texts.clone().flat_map(|text| text.split(' '));
    !words.is_empty() && words.iter().all(|word| said().any(|said| said == word))
}

fn amount<'a>(runs: impl Iterator<Item = &'a Run>) -> Amount {
    runs.fold(Amount::default(), |sum, run| Amount {
        count: sum.count + 1,
        bytes: sum.bytes + run.row.request_bytes.unwrap_or(0),
    })
}

/// The highest positions come first.
fn page<T>(
    mut entries: Vec<(i64, T)>,
    cursor: Option<&str>,
    limit: Option<u32>,
) -> Result<Page<T>> {
    let before = paging::position(cursor)?.unwrap_or(i64::MAX);
    entries.retain(|(position, _)| *position < before);
    entries.sort_by_key(|(position, _)| -position);
    Ok(paging::page(entries, paging::page_size(limit)))
}
