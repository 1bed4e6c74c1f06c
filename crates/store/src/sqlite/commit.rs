//! Group commits, and the sealing that keeps the journal short.

use std::{cmp::Reverse, time::Instant};

use runstream_protocol::{EventKind, RunId};
use rusqlite::{Connection, params};

use super::{
    blobs, deliveries, journal,
    owned::Owned,
    search, sessions,
    sql::{Sql, now_micros, transaction},
    users,
    writer::Writer,
};
use crate::{
    Append, Appended, Holder, Lines, Notice, Progress, Release, Result, SessionKey,
    packing::SEGMENT_BYTES,
};

/// A tail that started this many bytes ago is sealed, however short, so that the journal can go.
const JOURNAL_BYTES: i64 = 16 << 20;
const TRIM_EVERY_BYTES: i64 = 128 << 10;
/// Runs that began together fall due together, and sealing all their tails at once would hold up
/// their readers. So a commit seals only a few, and more if it is a large one.
const SEALS_PER_COMMIT: usize = 4;
const APPENDS_PER_EXTRA_SEAL: usize = 32;
/// An output up to this size is copied into its run's row, which saves reading the log for it.
const SHORT_OUTPUT_BYTES: usize = 512;

/// What a commit has written, and memory must learn once it is on disk.
#[derive(Default)]
struct Written<'a> {
    frames: Vec<u8>,
    journalled: Vec<&'a Append>,
    sealed: Vec<&'a Append>,
    sealed_tails: Vec<RunId>,
    changed_sessions: Vec<SessionKey>,
    erased_input: bool,
}

impl Writer {
    pub(super) fn commit(&mut self, appends: &[Append]) -> Result<Vec<Appended>> {
        let trim = (self.journal_end - self.trimmed_at >= TRIM_EVERY_BYTES)
            .then(|| self.find_due(self.journal_end - JOURNAL_BYTES));
        let quota = SEALS_PER_COMMIT + appends.len() / APPENDS_PER_EXTRA_SEAL;
        let mut written = Written::default();
        let outcomes = self.write_appends(appends, quota, trim, &mut written)?;
        self.remember(written);
        Ok(outcomes)
    }

    /// Seals some tails, whatever their size. True once the journal is empty.
    pub(super) fn drain_journal(&mut self) -> Result<bool> {
        let needed_from = self.find_due(i64::MAX);
        if self.due.is_empty() {
            return self.db.change("DELETE FROM journal WHERE true", []).map(|_| true);
        }
        let mut written = Written::default();
        self.write_appends(&[], 64, Some(needed_from), &mut written)?;
        self.remember(written);
        Ok(false)
    }

    /// Notes the tails that are large or began before `old`, and says where the oldest tail starts.
    fn find_due(&mut self, old: i64) -> i64 {
        let owned = self.owned.read();
        let tails = || owned.iter().filter(|(_, run)| !run.tail.is_empty());
        let due =
            tails().filter(|(_, run)| run.tail.len() >= SEGMENT_BYTES || run.tail_position < old);
        let mut due: Vec<_> = due.collect();
        // They are taken from the end, and the oldest is what holds the journal back.
        due.sort_unstable_by_key(|(_, run)| Reverse(run.tail_position));
        self.due = due.into_iter().map(|(id, _)| id.clone()).collect();
        self.trimmed_at = self.journal_end;
        tails().map(|(_, run)| run.tail_position).min().unwrap_or(self.journal_end)
    }

    fn write_appends<'a>(
        &mut self,
        appends: &'a [Append],
        seals: usize,
        trim: Option<i64>,
        written: &mut Written<'a>,
    ) -> Result<Vec<Appended>> {
        let due = self.due.split_off(self.due.len().saturating_sub(seals));
        let (db, owned) = (&self.db, self.owned.read());
        transaction(db, || {
            let outcomes = appends.iter().map(|append| match owned.get(&append.lease.run) {
                Some(run) if run.claimed.lease == append.lease => apply(db, run, append, written),
                _ => after_release(db, append),
            });
            let outcomes = outcomes.collect::<Result<_>>()?;
            for id in due {
                let done = written.sealed.iter().any(|append| append.lease.run == id);
                if let Some(run) = owned.get(&id).filter(|_| !done) {
                    run.seal(db, &Lines::default())?;
                    written.sealed_tails.push(id);
                }
            }
            if let Some(needed_from) = trim {
                db.change("DELETE FROM journal WHERE position < ?", [needed_from])?;
            }
            if !written.frames.is_empty() || appends.is_empty() {
                journal::put_row(db, self.journal_end, &written.frames)?;
            }
            Ok(outcomes)
        })
    }

    fn remember(&mut self, written: Written<'_>) {
        let mut owned = self.owned.write();
        for id in &written.sealed_tails {
            if let Some(run) = owned.get_mut(id) {
                run.note_sealed(run.last_seq);
            }
        }
        let journalled = written.journalled.iter().map(|append| (append, false));
        for (append, sealed) in journalled.chain(written.sealed.iter().map(|one| (one, true))) {
            let id = &append.lease.run;
            let Some(run) = owned.get_mut(id) else { continue };
            match sealed {
                true => run.note_sealed(append.lines.last()),
                false => run.note_journalled(&append.lines, self.journal_end),
            }
            if self.members.len() > 1 {
                let notice =
                    if append.release.is_some() { Notice::Released } else { Notice::Appended };
                self.announce(Some(run.node), notice(id.clone()));
            }
            if append.release.is_some() {
                owned.remove(id);
            }
        }
        if written.sealed.iter().any(|append| append.release.is_some()) {
            self.announce(None, Notice::Claimable);
        }
        for session in written.changed_sessions {
            self.announce(None, Notice::Session(session));
        }
        self.journal_end += written.frames.len() as i64 + 1;
        if written.erased_input {
            self.unscrubbed.get_or_insert_with(Instant::now);
        }
    }
}

fn apply<'a>(
    db: &Connection,
    run: &Owned,
    append: &'a Append,
    written: &mut Written<'a>,
) -> Result<Appended> {
    let lines = &append.lines;
    let last_command =
        match append.progress.is_some() || append.release.is_some() || lines.is_empty() {
            true => db.number("SELECT max(number) FROM commands WHERE run = ?", [run.key])? as u64,
            false => 0,
        };
    let has_unread = last_command > append.commands_read;
    let committed = Appended::Committed { unread: has_unread };
    if lines.after() != run.last_seq {
        let repeated = lines.last() == run.last_seq;
        return Ok(if repeated { committed } else { Appended::Fenced });
    }
    if has_unread && matches!(append.release, Some(Release::Pause | Release::End(_))) {
        return Ok(Appended::Overtaken);
    }
    if append.release.is_some() || run.tail.len() + lines.bytes().len() >= 2 * SEGMENT_BYTES {
        run.seal(db, lines)?;
        written.sealed.push(append);
    } else if !lines.is_empty() {
        journal::put_frame(&mut written.frames, run.key, lines.after(), lines.bytes());
        written.journalled.push(append);
    }
    append.blobs.iter().try_for_each(|blob| blobs::keep(db, run.key, Holder::Run, blob))?;
    search::add(db, run.key, &run.claimed.owner, &append.words)?;
    append.spending.iter().try_for_each(|spent| users::spend(db, &run.claimed, spent))?;
    deliveries::add(db, run.key, &run.claimed.owner, &append.webhooks)?;
    let begins = lines.after() == 0 && !lines.is_empty();
    if begins {
        db.change("DELETE FROM requests WHERE run = ?", [run.key])?;
    }
    for number in &append.consumed {
        db.change("DELETE FROM commands WHERE run = ? AND number = ?", [run.key, *number as i64])?;
    }
    if let Some(attempts) = append.attempts {
        db.change("UPDATE runs SET attempts = ? WHERE key = ?", params![attempts, run.key])?;
    }
    if append.release.is_some() {
        written.erased_input |= release(db, run.key, append)?;
    }
    let took_input = begins || !append.consumed.is_empty();
    written.erased_input |= took_input;
    if run.claimed.session.is_some() && (took_input || append.status().is_finished()) {
        written.changed_sessions.extend(update_session(db, run.key, append)?);
    }
    // This comes last, as it may hold a long answer, and each update writes the whole row anew.
    if let Some(progress) = &append.progress {
        update_progress(db, run.key, progress, lines)?;
    }
    Ok(committed)
}

/// An append whose lease is gone is either the repeat of the one that gave it up, or too late.
fn after_release(db: &Connection, append: &Append) -> Result<Appended> {
    let (lease, last) = (&append.lease, append.lines.last() as i64);
    let sql = "SELECT 1 FROM runs WHERE id = ? AND token = ? AND sealed_seq = ?";
    let repeated = append.release.is_some()
        && db.number(sql, params![lease.run.as_str(), lease.token as i64, last])? == 1;
    Ok(if repeated { Appended::Committed { unread: false } } else { Appended::Fenced })
}

fn update_progress(db: &Connection, run: i64, progress: &Progress, lines: &Lines) -> Result<()> {
    let calls: Vec<_> = progress.pending.iter().map(|request| &request.call_id).collect();
    let calls = (!calls.is_empty()).then(|| serde_json::to_string(&calls)).transpose()?;
    let sql = "UPDATE runs SET progress = ?1, pending = ?2, refuses_steering = ?3,
        revision = revision + (pending IS NOT ?2 OR refuses_steering != ?3), has_logged_output = ?4
        WHERE key = ?5";
    let output = progress.output.as_ref().filter(|output| output.len() > SHORT_OUTPUT_BYTES);
    let is_logged = output.is_some_and(|output| ends_with(lines, output));
    let json = match is_logged {
        true => serde_json::to_string(&Progress { output: None, ..progress.clone() })?,
        false => serde_json::to_string(progress)?,
    };
    db.change(sql, params![json, calls, progress.refuses_steering, is_logged, run]).map(drop)
}

/// Whether the last event ends the run with this output, and not with a reference to it.
fn ends_with(lines: &Lines, wanted: &str) -> bool {
    let last = lines.iter().last().and_then(|line| line.parse().ok()).map(|event| event.kind);
    matches!(last, Some(EventKind::RunCompleted { output, .. }) if output == wanted)
}

/// True if commands were erased.
fn release(db: &Connection, run: i64, append: &Append) -> Result<bool> {
    let (status, ends) = (append.status(), append.status().is_finished());
    let claimable = append.release == Some(Release::Handover);
    db.change(
        "UPDATE runs SET status = ?, claimable = ?, attempts = 0, ended_at = ?,
            revision = revision + 1 WHERE key = ?",
        params![<&str>::from(status), claimable, ends.then(now_micros), run],
    )?;
    Ok(ends && db.change("DELETE FROM commands WHERE run = ?", [run])? > 0)
}

/// Raises the version of the run's session, and gives that a title if it has none. If the run has
/// ended, the one with the next turn becomes claimable.
fn update_session(db: &Connection, run: i64, append: &Append) -> Result<Option<SessionKey>> {
    let title = append.progress.as_ref().and_then(|progress| progress.title.as_ref());
    let ends = append.status().is_finished();
    let session = db.first(
        "UPDATE sessions SET version = version + 1, updated_at = coalesce(?1, updated_at),
            title = coalesce(title, (SELECT ?2 FROM runs WHERE key = ?3 AND turn IS NOT NULL))
         WHERE key = (SELECT session FROM runs WHERE key = ?3) RETURNING key",
        params![ends.then(|| sessions::next_moment(db)).transpose()?, title, run],
        |row| row.get(0),
    )?;
    if ends {
        let sql = "UPDATE runs SET claimable = 1 WHERE status = 'queued' AND key = (
            SELECT key FROM runs INDEXED BY runs_unfinished
            WHERE session = ? AND ended_at IS NULL AND turn IS NOT NULL ORDER BY turn LIMIT 1)";
        db.change(sql, [session])?;
    }
    Ok(session.map(SessionKey))
}
