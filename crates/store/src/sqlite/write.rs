//! Conditional writes.

use runstream_protocol::{RunId, api::RunStatus};
use rusqlite::{Connection, params};

use super::{blobs, runs, sessions, sql::Sql, users, writer::Change};
use crate::{
    NewRunRow, Notice, Refusal, Removal, Result, RunWrite, SessionKey, SessionWrite, Write, Written,
};

impl Change<'_> {
    pub(super) fn write(&mut self, write: &Write) -> Result<Written> {
        if !is_as_seen(self.db, write)? {
            return Ok(Written::Conflict);
        }
        // One moment, so that no run is newer than the last use of its session.
        let now = sessions::next_moment(self.db)?;
        let session =
            write.session.as_ref().map(|row| put_session(self.db, &write.owner, row, now));
        let session = session.transpose()?;
        self.notices.extend(session.map(Notice::Session));
        write.runs.iter().try_for_each(|run| self.update_run(run))?;
        write.removal.iter().try_for_each(|it| remove(self.db, &write.owner, session, it))?;
        write.user.iter().try_for_each(|user| users::write(self.db, &write.owner, user))?;
        let Some(id) = &write.subject else { return Ok(Written::Applied(None)) };
        if let Some(run) = &write.new_run {
            self.check_queue(run)?;
            self.insert_run(&write.owner, id, session, run, now)?;
        }
        let run = runs::key_of(self.db, id)?;
        for (holder, blob) in &write.blobs {
            blobs::keep(self.db, run, *holder, blob)?;
        }
        if let Some(key) = &write.key {
            self.db.change(
                "INSERT INTO idempotency_keys VALUES (?, ?, ?, ?, ?)",
                params![write.owner, key.key, run, write.new_run.is_none(), key.fingerprint],
            )?;
        }
        Ok(Written::Applied(Some(Box::new(runs::one(self.db, self.owned, &write.owner, id)?))))
    }

    fn check_queue(&self, run: &NewRunRow) -> Result<()> {
        let running = total(self.db, RunStatus::Running)? as usize;
        let room = if run.claimable { self.capacity.saturating_sub(running) } else { 0 };
        if total(self.db, RunStatus::Queued)? as usize >= run.max_queued.saturating_add(room) {
            return Err(Refusal::QueueFull(run.max_queued).into());
        }
        match run.max_queued_bytes {
            Some(limit) if self.db.number("SELECT sum(size) FROM requests", [])? as u64 > limit => {
                Err(Refusal::QueueTooLarge(limit).into())
            }
            _ => Ok(()),
        }
    }

    fn insert_run(
        &mut self,
        owner: &str,
        id: &RunId,
        session: Option<SessionKey>,
        run: &NewRunRow,
        now: i64,
    ) -> Result<()> {
        self.db.change(
            "INSERT INTO runs (id, owner, session, agent, queue, terms, parent, turn, interrupts,
                claimable, created_at, user_id, share, status)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued')",
            params![
                id.as_str(),
                owner,
                session.map(|key| key.0),
                run.agent,
                run.queue,
                run.terms,
                run.parent.as_ref().map(RunId::as_str),
                run.turn.map(|turn| turn as i64),
                run.interrupts,
                run.claimable,
                now,
                run.user,
                run.share,
            ],
        )?;
        let (key, size) = (self.db.last_insert_rowid(), run.request_bytes as i64);
        self.db.change("INSERT INTO requests VALUES (?, ?, ?)", params![key, run.request, size])?;
        if let Some(history) = &run.history {
            self.db.change("INSERT INTO histories VALUES (?, ?)", params![key, history])?;
        }
        self.notices.push(Notice::Claimable);
        Ok(())
    }

    fn update_run(&mut self, run: &RunWrite) -> Result<()> {
        let key = runs::key_of(self.db, &run.id)?;
        for (row, json) in &run.commands {
            let call_id = row.call_id.as_ref().map(|id| id.as_str());
            self.db.change(
                "INSERT INTO commands VALUES (?, ?, ?, ?, ?, ?)",
                params![key, row.number as i64, row.steers, call_id, json, row.size as i64],
            )?;
        }
        for number in &run.erased {
            self.db.change(
                "DELETE FROM commands WHERE run = ? AND number = ?",
                [key, *number as i64],
            )?;
            self.has_erased = true;
        }
        let claimable = self.db.number(
            "UPDATE runs SET parent = ?1, turn = ?2, queue = ?3, cancelled = ?4,
                revision = revision + 1, last_command = coalesce(?5, last_command),
                claimable = claimable OR (?5 IS NOT NULL AND status = 'paused')
                    OR (?2 IS NULL AND status = 'queued'),
                status = iif(?5 IS NOT NULL AND status = 'paused', 'queued', status)
             WHERE key = ?6 RETURNING claimable",
            params![
                run.parent.as_ref().map(RunId::as_str),
                run.turn.map(|turn| turn as i64),
                run.queue,
                run.cancelled,
                run.commands.last().map(|(row, _)| row.number as i64),
                key,
            ],
        )?;
        self.notices.push(match claimable {
            0 => Notice::Command(run.id.clone()),
            _ => Notice::Claimable,
        });
        Ok(())
    }
}

fn is_as_seen(db: &Connection, write: &Write) -> Result<bool> {
    let mut holds = true;
    if let Some(key) = &write.key {
        holds &= runs::key_use(db, &write.owner, &key.key)?.is_none();
    }
    if let Some(session) = &write.session {
        let sql = "SELECT key, version FROM sessions WHERE owner = ? AND id = ?";
        let found = db.first(sql, [&write.owner, session.id.as_str()], |row| row.try_into())?;
        holds &= found == session.seen.map(|(key, version)| (key.0, version as i64));
        if let Some((source, version, _)) = session.inherits {
            let sql = "SELECT version = ? FROM sessions WHERE key = ?";
            holds &= db.number(sql, [version as i64, source.0])? == 1;
        }
    }
    if let Some(user) = &write.user {
        holds &= users::is_as_seen(db, &write.owner, user)?;
    }
    for run in &write.runs {
        let sql = "SELECT revision = ? FROM runs WHERE id = ?";
        holds &= db.number(sql, params![run.revision as i64, run.id.as_str()])? == 1;
    }
    Ok(holds)
}

fn put_session(db: &Connection, owner: &str, row: &SessionWrite, now: i64) -> Result<SessionKey> {
    let key = db.number(
        "INSERT INTO sessions (owner, id, agent, context, title, head, turns, created_at, updated_at,
            user_id, metadata, title_words)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8, ?11, ?12, ?13)
         ON CONFLICT (owner, id) DO UPDATE SET title = coalesce(?5, title), head = ?6, turns = ?7,
            updated_at = iif(?9, ?8, updated_at), deleted = ?10, version = version + 1,
            metadata = coalesce(?12, metadata), title_words = coalesce(?13, title_words)
         RETURNING key",
        params![
            owner,
            row.id.as_str(),
            row.agent,
            row.context.as_ref().map(ToString::to_string),
            row.title,
            row.head.as_ref().map(RunId::as_str),
            row.turns as i64,
            now,
            row.is_used,
            row.deleted,
            row.user,
            row.metadata.as_ref().map(serde_json::to_string).transpose()?,
            row.title_words(),
        ],
    )?;
    if let Some((.., runs)) = &row.inherits {
        let sql = "INSERT INTO inherited SELECT ?, path.key + 1, runs.key
            FROM json_each(?) AS path JOIN runs ON runs.id = path.value";
        db.change(sql, params![key, serde_json::to_string(runs)?])?;
    }
    Ok(SessionKey(key))
}

fn remove(db: &Connection, owner: &str, from: Option<SessionKey>, removal: &Removal) -> Result<()> {
    let into = db.number(
        "INSERT INTO sessions (owner, id, agent, created_at, updated_at, deleted)
         VALUES (?1, ?2, '', ?3, ?3, 1) RETURNING key",
        params![owner, removal.into.as_str(), sessions::next_moment(db)?],
    )?;
    let (from, ids) = (from.map(|key| key.0), serde_json::to_string(&removal.runs)?);
    let runs = "SELECT key FROM runs WHERE id IN (SELECT value FROM json_each(?2))";
    let sql = format!("UPDATE runs SET session = ?3 WHERE key IN ({runs}) AND +session IS ?1");
    db.change(&sql, params![from, ids, into])?;
    db.change(
        &format!("DELETE FROM inherited WHERE session = ?1 AND run IN ({runs})"),
        params![from, ids],
    )?;
    let sql = "UPDATE sessions SET title = NULL, title_words = NULL WHERE key = ? AND ?";
    db.change(sql, params![from, removal.clears_title]).map(drop)
}

pub(super) fn total(db: &Connection, status: RunStatus) -> Result<u64> {
    Ok(db.number("SELECT runs FROM totals WHERE status = ?", [<&str>::from(status)])? as u64)
}
