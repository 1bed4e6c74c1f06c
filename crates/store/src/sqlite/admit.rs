//! Taking in new runs and commands.

use runstream_protocol::{
    RunId,
    api::{OnBusy, RunInfo, RunStatus},
};
use rusqlite::{Connection, params};

use super::{
    runs, sessions,
    sql::{Sql, now_micros},
    writer::Change,
};
use crate::{
    Admission, Command, IdempotencyKey, Notice, Refusal, Result, StoreError, Submission,
    rules::{self, Gate},
};

impl Change<'_> {
    pub(super) fn submit(&mut self, submission: &Submission) -> Result<Admission> {
        let key = submission.key.as_ref();
        let (run, steered, repeated) =
            self.once(&submission.owner, key, |it| it.place(submission))?;
        Ok(Admission { run: runs::by_key(self.db, self.owned, run)?, repeated, steered })
    }

    /// Does `work` unless the key has been used. It gives the run that took the request, whether
    /// that was steered, and whether the request is a repeat.
    fn once(
        &mut self,
        owner: &str,
        key: Option<&IdempotencyKey>,
        work: impl FnOnce(&mut Self) -> Result<(i64, bool)>,
    ) -> Result<(i64, bool, bool)> {
        let Some(key) = key else { return work(self).map(|(run, steered)| (run, steered, false)) };
        let earlier = self.db.first(
            "SELECT run, steered, fingerprint = ? FROM idempotency_keys WHERE owner = ? AND name = ?",
            params![key.fingerprint, owner, key.key],
            |row| <(i64, bool, bool)>::try_from(row),
        )?;
        match earlier {
            Some((_, _, false)) => Err(Refusal::KeyReused.into()),
            Some((run, steered, true)) => Ok((run, steered, true)),
            None => {
                let (run, steered) = work(self)?;
                let sql = "INSERT INTO idempotency_keys VALUES (?, ?, ?, ?, ?)";
                self.db.change(sql, params![owner, key.key, run, steered, key.fingerprint])?;
                Ok((run, steered, false))
            }
        }
    }

    /// The run that takes the submission, and whether it was steered.
    fn place(&mut self, submission: &Submission) -> Result<(i64, bool)> {
        let Some(id) = &submission.session else {
            return Ok((self.insert(submission, None, false)?, false));
        };
        if submission.make_session {
            sessions::insert(self.db, &submission.owner, id, &submission.agent, None)?;
        }
        let session = sessions::find(self.db, &submission.owner, id)?;
        if session.info.agent != submission.agent {
            return Err(Refusal::SessionExists(id.clone()).into());
        }
        sessions::touch(self.db, session.key)?;
        let Some((active, active_id)) = session.active.zip(session.info.active_run_id) else {
            let run = self.insert(submission, Some(session.key), false)?;
            return sessions::give_turn(self.db, session.key, Some(run)).map(|()| (run, false));
        };
        let may_steer = submission.steers_only.as_ref().is_none_or(|run| *run == active_id);
        match (submission.on_busy, &submission.steering) {
            (OnBusy::Reject, _) => return Err(Refusal::SessionBusy(active_id).into()),
            (OnBusy::Steer, Some(message)) if may_steer => {
                match self.tell(active, &[Command::Steer(message.clone())]) {
                    Err(StoreError::Refused(Refusal::RunClosed)) => {}
                    told => return told.map(|()| (active, true)),
                }
            }
            (OnBusy::Interrupt, _) => self.interrupt(session.key, active)?,
            _ => {}
        }
        Ok((self.insert(submission, Some(session.key), true)?, false))
    }

    /// An earlier interruption that has not begun is cancelled too, but keeps its turn. Its message
    /// so enters the history, as it would have if it had begun a moment sooner.
    fn interrupt(&mut self, session: i64, active: i64) -> Result<()> {
        let sql = "SELECT key FROM runs INDEXED BY runs_unfinished
            WHERE session = ? AND interrupts = 1 AND ended_at IS NULL AND turn IS NULL AND NOT cancelled";
        for waiting in self.db.all(sql, [session], |row| row.get(0))? {
            self.tell(waiting, &[Command::Cancel])?;
            self.db.change("UPDATE runs SET claimable = 0 WHERE key = ?", [waiting])?;
        }
        self.tell(active, &[Command::Cancel])
    }

    fn insert(
        &mut self,
        submission: &Submission,
        session: Option<i64>,
        waits: bool,
    ) -> Result<i64> {
        let db = self.db;
        let running = total(db, RunStatus::Running)? as usize;
        let room = if waits { 0 } else { self.capacity.saturating_sub(running) };
        if total(db, RunStatus::Queued)? as usize >= submission.max_queued.saturating_add(room) {
            return Err(Refusal::QueueFull(submission.max_queued).into());
        }
        let Submission { id, owner, agent, .. } = submission;
        let interrupts = waits && submission.on_busy == OnBusy::Interrupt;
        db.change(
            "INSERT INTO runs (id, owner, agent, session, interrupts, status, claimable, created_at)
             VALUES (?, ?, ?, ?, ?, 'queued', ?, ?)",
            params![id.as_str(), &**owner, agent, session, interrupts, !waits, now_micros()],
        )?;
        let run = db.last_insert_rowid();
        db.change("INSERT INTO requests VALUES (?, ?)", params![run, submission.request])?;
        if let Some(history) = &submission.history {
            db.change("INSERT INTO histories VALUES (?, ?)", params![run, history])?;
        }
        self.notices.push(Notice::Claimable);
        Ok(run)
    }

    pub(super) fn command(
        &mut self,
        owner: &str,
        id: &RunId,
        commands: &[Command],
        key: Option<&IdempotencyKey>,
    ) -> Result<RunInfo> {
        let run = runs::key_of(self.db, owner, id)?;
        self.once(owner, key, |it| it.tell(run, commands).map(|()| (run, true)))?;
        runs::by_key(self.db, self.owned, run)
    }

    pub(super) fn tell(&mut self, run: i64, commands: &[Command]) -> Result<()> {
        let db = self.db;
        let (id, mut gate, before) = gate(db, run)?;
        let mut number = before;
        for command in commands {
            if !rules::admit(&mut gate, command)? {
                continue;
            }
            let call_id = match command {
                Command::Decide(decided) => Some(decided.call_id.as_str()),
                _ => None,
            };
            let (steers, json) =
                (matches!(command, Command::Steer(_)), serde_json::to_string(command)?);
            number += 1;
            let sql = "INSERT INTO commands VALUES (?, ?, ?, ?, ?)";
            db.change(sql, params![run, number, steers, call_id, json])?;
        }
        if number == before {
            return Ok(());
        }
        let wakes = gate.status == RunStatus::Paused
            || (gate.status == RunStatus::Queued && gate.cancelled);
        db.change(
            "UPDATE runs SET last_command = ?1, cancelled = ?2, progress = ?3,
               status = iif(?4, 'queued', status), claimable = claimable OR ?4 WHERE key = ?5",
            params![number, gate.cancelled, serde_json::to_string(&gate.progress)?, wakes, run],
        )?;
        self.notices.push(if wakes { Notice::Claimable } else { Notice::Command(id) });
        Ok(())
    }
}

/// The run's id, its gate, and the number of its latest command.
fn gate(db: &Connection, run: i64) -> Result<(RunId, Gate, i64)> {
    let mut statement = db.prepare_cached(
        "SELECT id, status, cancelled, progress, last_command,
           (SELECT count(*) FROM commands WHERE run = key AND steers) FROM runs WHERE key = ?",
    )?;
    Ok(statement.query_row([run], |row| {
        let gate = Gate {
            status: runs::status(row, 1)?,
            cancelled: row.get(2)?,
            progress: runs::json(row, 3)?,
            steering: row.get::<_, u32>(5)? as usize,
        };
        Ok((row.get::<_, String>(0)?.into(), gate, row.get(4)?))
    })?)
}

pub(super) fn total(db: &Connection, status: RunStatus) -> Result<u64> {
    Ok(db.number("SELECT runs FROM totals WHERE status = ?", [<&str>::from(status)])? as u64)
}
