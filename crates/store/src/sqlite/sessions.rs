//! Sessions, and whose turn it is in each.

use runstream_protocol::{
    RunId, SessionId,
    api::{MessageQuery, Page, SessionInfo, SessionQuery},
};
use rusqlite::{Connection, Row, params};
use serde_json::Value;

use super::{
    owned::OwnedRuns,
    runs::{self, time},
    sql::{Sql, now_micros},
};
use crate::{
    Refusal, Result, Turn,
    rules::{self, TURN_PAGE_BYTES},
};

const COLUMNS: &str = "s.key, s.active, s.id, s.agent, s.context, s.created_at, s.updated_at,
    s.title, (SELECT id FROM runs WHERE key = s.active)";

pub(super) struct Session {
    pub(super) key: i64,
    pub(super) active: Option<i64>,
    pub(super) info: SessionInfo,
}

fn describe(row: &Row<'_>) -> rusqlite::Result<Session> {
    let (id, context) = (row.get::<_, String>(2)?.into(), runs::json(row, 4)?);
    let mut info = SessionInfo::new(id, row.get(3)?, context, time(row.get(5)?), time(row.get(6)?));
    info.title = row.get(7)?;
    info.active_run_id = row.get::<_, Option<String>>(8)?.map(Into::into);
    Ok(Session { key: row.get(0)?, active: row.get(1)?, info })
}

pub(super) fn find(db: &Connection, owner: &str, id: &SessionId) -> Result<Session> {
    let sql = format!("SELECT {COLUMNS} FROM sessions s WHERE s.owner = ? AND s.id = ?");
    let found = db.first(&sql, [owner, id.as_str()], describe)?;
    found.ok_or_else(|| Refusal::UnknownSession(id.clone()).into())
}

/// Now, or just after the latest use of any session.
fn next_moment(db: &Connection) -> Result<i64> {
    Ok(now_micros().max(db.number("SELECT max(updated_at) FROM sessions", [])? + 1))
}

/// Leaves a session that is there as it is.
pub(super) fn insert(
    db: &Connection,
    owner: &str,
    id: &SessionId,
    agent: &str,
    context: Option<&Value>,
) -> Result<()> {
    let sql = "INSERT INTO sessions (owner, id, agent, context, created_at, updated_at)
        VALUES (?1, ?2, ?3, ?4, ?5, ?5) ON CONFLICT (owner, id) DO NOTHING";
    let context = context.map(Value::to_string);
    db.change(sql, params![owner, id.as_str(), agent, context, next_moment(db)?]).map(drop)
}

pub(super) fn create(
    db: &Connection,
    owner: &str,
    id: &SessionId,
    agent: &str,
    context: Option<Value>,
) -> Result<SessionInfo> {
    insert(db, owner, id, agent, context.as_ref().filter(|context| !context.is_null()))?;
    Ok(rules::same_session(find(db, owner, id)?.info, agent, context)?)
}

pub(super) fn touch(db: &Connection, session: i64) -> Result<()> {
    let sql = "UPDATE sessions SET updated_at = ? WHERE key = ?";
    db.change(sql, [next_moment(db)?, session]).map(drop)
}

pub(super) fn offer_title(db: &Connection, run: i64, title: Option<&String>) -> Result<()> {
    let sql = "UPDATE sessions SET title = ?1
        WHERE key = (SELECT session FROM runs WHERE key = ?2) AND active = ?2 AND title IS NULL";
    db.change(sql, params![title, run]).map(drop)
}

pub(super) fn give_turn(db: &Connection, session: i64, run: Option<i64>) -> Result<()> {
    let sql = "UPDATE sessions SET active = ?, turns = turns + 1 WHERE key = ? RETURNING turns";
    let turn = db.number(sql, params![run, session])?;
    db.change("UPDATE runs SET turn = ?, claimable = 1 WHERE key = ?", params![turn, run]).map(drop)
}

/// Moves the run's session on, if it has one and it was the run's turn.
pub(super) fn after_end(db: &Connection, run: i64) -> Result<()> {
    let sql = "SELECT key, active IS ?1 FROM sessions
        WHERE key = (SELECT session FROM runs WHERE key = ?1)";
    let Some((session, had_turn)) = db.first(sql, [run], |row| row.try_into())? else {
        return Ok(());
    };
    if had_turn {
        let sql = "SELECT key FROM runs INDEXED BY runs_unfinished
            WHERE session = ? AND ended_at IS NULL AND token = 0 AND NOT claimable
            ORDER BY interrupts DESC, key LIMIT 1";
        give_turn(db, session, db.first(sql, [session], |row| row.get(0))?)?;
    }
    touch(db, session)
}

pub(super) fn list(
    db: &Connection,
    owner: &str,
    query: &SessionQuery,
) -> Result<Page<SessionInfo>> {
    let filter = match query.agent {
        Some(_) => "INDEXED BY sessions_by_agent WHERE s.agent = ?2 AND",
        None => "INDEXED BY sessions_by_owner WHERE",
    };
    let sql = format!(
        "SELECT {COLUMNS} FROM sessions s {filter} s.owner = ?1 AND s.updated_at < ?3
         ORDER BY s.updated_at DESC LIMIT ?4"
    );
    let before = rules::position(query.cursor.as_deref())?.unwrap_or(i64::MAX);
    let size = rules::page_size(query.limit);
    let params = params![owner, query.agent, before, size as i64 + 1];
    Ok(rules::page(db.all(&sql, params, |row| Ok((row.get(6)?, describe(row)?.info)))?, size))
}

pub(super) fn turns(
    db: &Connection,
    owned: &OwnedRuns,
    owner: &str,
    id: &SessionId,
    query: &MessageQuery,
) -> Result<Page<Turn>> {
    let after = rules::position(query.cursor.as_deref())?.unwrap_or(0);
    let mut size = rules::page_size(query.limit);
    let mut turns = db.all(
        "SELECT turn, id FROM runs INDEXED BY runs_by_turn WHERE session = ? AND turn > ?
         ORDER BY turn LIMIT ?",
        [find(db, owner, id)?.key, after, size as i64 + 1],
        |row| Ok((row.get(0)?, Turn { run: row.get::<_, String>(1)?.into(), outline: Vec::new() })),
    )?;
    let mut bytes = 0;
    for (index, (_, turn)) in turns.iter_mut().enumerate().take(size) {
        turn.outline = outline(db, owned, &turn.run)?;
        bytes += turn.outline.iter().map(|lines| lines.bytes().len()).sum::<usize>();
        if bytes >= TURN_PAGE_BYTES {
            size = index + 1;
            break;
        }
    }
    Ok(rules::page(turns, size))
}

fn outline(db: &Connection, owned: &OwnedRuns, run: &RunId) -> Result<Vec<crate::Lines>> {
    let (mut outline, mut after) = (Vec::new(), 0);
    loop {
        let chunk = runs::read(db, owned, run, after)?;
        outline.extend(chunk.lines.filter(|line| !line.provisional));
        after = chunk.lines.last();
        if chunk.lines.is_empty() || after >= chunk.last_seq {
            return Ok(outline);
        }
    }
}
