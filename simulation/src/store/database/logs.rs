//! Adding to logs, and reading them.

use std::sync::Arc;

use runstream_protocol::{RunId, api::RunStatus};
use runstream_store::{
    Append, Appended, Chunk, Holder, Lines, Notice, Progress, Release, Result, SessionKey,
};

use super::{Commit, Database};
use crate::note;

/// A read gives this many appends at most, so that even a short log is read in parts.
const APPENDS_PER_READ: usize = 8;

impl Database {
    pub(crate) fn commit(&mut self, appends: Arc<[Append]>) -> Result<Vec<Appended>> {
        Ok(appends.iter().map(|append| self.append(append)).collect())
    }

    fn append(&mut self, append: &Append) -> Appended {
        let (Append { lease, lines, .. }, status) = (append, append.status());
        let Some(place) = self.place(&lease.run) else { return self.fence(append) };
        let run = &self.runs[place];
        let (last_seq, author) = (run.row.info.last_seq, run.node);
        let unread = run.commands.keys().any(|number| *number > append.commands_read);
        if run.token != lease.token || ![lines.after(), lines.last()].contains(&last_seq) {
            return self.fence(append);
        }
        if author.is_none() {
            // Either this is the repeat of the append that gave the run up, or it is too late.
            if status == RunStatus::Running || last_seq != lines.last() {
                return self.fence(append);
            }
            self.count("repeated commits");
            return Appended::Committed { unread: false };
        }
        if unread && (status.is_finished() || status == RunStatus::Paused) {
            note!("store", "{} is not {status}, since a command has come", lease.run);
            self.count("endings overtaken by a command");
            return Appended::Overtaken;
        }
        if last_seq == lines.after() {
            self.apply(place, append);
        } else {
            self.count("repeated commits");
        }
        let (run, finished) = (lease.run.clone(), status.is_finished());
        // As in PostgreSQL, only small appends travel with their notice.
        let added = match lines.len() {
            0 => None,
            1..=2 => Some(Notice::Committed { run, lines: lines.clone(), finished }),
            _ => Some(Notice::Appended(run)),
        };
        let released = append.release.map(|_| Notice::Released(lease.run.clone()));
        self.notices.extend(added.into_iter().chain(released).map(|notice| (notice, author)));
        Appended::Committed { unread }
    }

    fn fence(&mut self, append: &Append) -> Appended {
        note!("store", "an append to {} is fenced", append.lease.run);
        self.count("fenced commits");
        Appended::Fenced
    }

    fn apply(&mut self, place: usize, append: &Append) {
        let Append { lines, progress, consumed, .. } = append;
        if !lines.is_empty() || append.release.is_some() {
            let owner = self.runs[place].node;
            note!(owner.map_or("", |node| self.name_of(node)), "commits {}", outline(append));
        }
        self.commits += 1;
        append.blobs.iter().for_each(|blob| self.keep_blob(place, Holder::Run, blob));
        append.webhooks.iter().for_each(|body| self.add_webhook(place, body));
        let user_tokens = self.spend(place, &append.spending);

        let (run, begins) = (&mut self.runs[place], lines.after() == 0 && !lines.is_empty());
        if !lines.is_empty() {
            run.log.push(Commit { lines: lines.clone(), number: self.commits, user_tokens });
        }
        run.row.info.last_seq = lines.last();
        run.words.extend_from_slice(&append.words);
        run.attempts = append.attempts.unwrap_or(run.attempts);
        let erased = consumed.iter().copied().map(Holder::Command);
        erased.chain(begins.then_some(Holder::Request)).for_each(|holder| run.erase_input(holder));
        if let Some(progress) = progress {
            let calls =
                |it: &Progress| Vec::from_iter(it.pending.iter().map(|it| it.call_id.clone()));
            let is_same = calls(progress) == calls(&run.progress)
                && progress.refuses_steering == run.row.refuses_steering;
            run.row.revision += u64::from(!is_same);
            (run.progress, run.row.refuses_steering) =
                (*progress.clone(), progress.refuses_steering);
        }
        let title = run.row.turn.and_then(|_| progress.as_ref()?.title.clone());
        let (session, ends) = (run.session, append.status().is_finished());
        if append.release.is_some() {
            self.release(place, append.status());
        }
        if let Some(session) = session.filter(|_| ends || begins || !consumed.is_empty()) {
            self.update_session(session, title, ends);
        }
    }

    fn release(&mut self, place: usize, status: RunStatus) {
        let (time, run) = (self.time(), &mut self.runs[place]);
        (run.row.info.status, run.row.claimable) = (status, status == RunStatus::Queued);
        (run.node, run.lost_by, run.attempts) = (None, None, 0);
        run.row.revision += 1;
        run.has_paused |= status == RunStatus::Paused;
        if status.is_finished() {
            run.row.info.ended_at = Some(time);
            (1..=run.row.last_command).for_each(|number| run.erase_input(Holder::Command(number)));
        }
        if run.row.claimable {
            self.announce(Notice::Claimable);
        }
    }

    /// If one of its runs has ended, the one with the next turn becomes claimable.
    fn update_session(&mut self, key: SessionKey, title: Option<String>, ends: bool) {
        let (time, used) = (self.time(), self.next_ticket());
        let session = self.session_mut(key);
        session.version += 1;
        session.info.title = session.info.title.take().or(title);
        if ends {
            (session.used, session.info.updated_at) = (used, time);
        }
        self.announce(Notice::Session(key));
        if let Some(place) = self.active_in(key).filter(|_| ends).and_then(|id| self.place(&id)) {
            self.runs[place].row.claimable = self.runs[place].status() == RunStatus::Queued;
            self.announce(Notice::Claimable);
        }
    }

    pub(crate) fn read(&self, run: RunId, after: u64) -> Result<Chunk> {
        let run = self.find(&run)?;
        let (last_seq, finished) = (run.row.info.last_seq, run.status().is_finished());
        let commits = run.log.iter().skip_while(|commit| commit.lines.last() <= after);
        let commits = Vec::from_iter(commits.take(APPENDS_PER_READ).map(|commit| &commit.lines));
        let bytes = Vec::from_iter(commits.iter().map(|lines| lines.bytes())).concat();
        let lines = Lines::new(commits.first().map_or(last_seq, |first| first.after()), bytes);
        Ok(Chunk { lines: lines.slice(after, u64::MAX), last_seq, finished })
    }
}

/// The append in a line of the journal.
fn outline(append: &Append) -> String {
    let Append { lease, lines, consumed, release, .. } = append;
    let events = lines.iter().filter_map(|line| line.parse().ok());
    let mut types = Vec::from_iter(events.map(|it| it.kind.innermost().type_name().to_owned()));
    types.dedup();
    let span = format!("{}..{}", lines.after() + 1, lines.last());
    let mut text = format!("{} {span}: {}", lease.run, types.join(" "));
    if !consumed.is_empty() {
        text += &format!(", for commands {consumed:?}");
    }
    match release {
        Some(Release::End(status)) => format!("{text}; it is {status}"),
        Some(_) => format!("{text}; it is {}", append.status()),
        None => text,
    }
}
