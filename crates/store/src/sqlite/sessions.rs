//! Reading sessions and their trees.

use std::sync::LazyLock;

use runstream_protocol::{
    RunId, SessionId,
    api::{Page, SessionInfo, SessionQuery},
};
use rusqlite::{Connection, Row, named_params, params};

use super::{
    owned::OwnedRuns,
    runs::{self, id_if_any, time},
    search::{self, HAS_ALL_WORDS, IS_PENDING, MATCHES, Reading, WORDS},
    sql::{Sql, now_micros},
};
use crate::{
    PathEnd, Result, Runs, SessionKey, SessionRow,
    packing::{pack, unpack_all},
    paging,
};

/// The keys of the runs whose messages are those of the session `s`.
const RUNS: &str = "SELECT key FROM runs WHERE session = s.key AND turn IS NOT NULL
    UNION ALL SELECT run FROM inherited WHERE session = s.key";

static COLUMNS: LazyLock<String> = LazyLock::new(|| {
    let active = "FROM runs r INDEXED BY runs_unfinished
        WHERE session = s.key AND ended_at IS NULL AND turn IS NOT NULL ORDER BY turn LIMIT 1";
    format!(
        "s.*, (SELECT id {active}) AS active, (SELECT {IS_PENDING} {active}) IS TRUE AS pending"
    )
});

fn describe(row: &Row<'_>) -> rusqlite::Result<SessionRow> {
    let mut info = SessionInfo::new(
        row.get::<_, String>("id")?.into(),
        row.get("agent")?,
        runs::json(row, "context")?,
        time(row.get("created_at")?),
        time(row.get("updated_at")?),
    );
    (info.title, info.user) = (row.get("title")?, row.get("user_id")?);
    info.metadata = runs::json::<Option<_>>(row, "metadata")?.unwrap_or_default();
    (info.head, info.active_run_id) = (id_if_any(row, "head")?, id_if_any(row, "active")?);
    info.pending = row.get("pending")?;
    Ok(SessionRow {
        key: SessionKey(row.get("key")?),
        info,
        version: runs::count(row, "version")?,
        turns: runs::count(row, "turns")?,
        deleted: row.get("deleted")?,
        unfinished: Vec::new(),
        others: Default::default(),
    })
}

pub(super) fn one(
    db: &Connection,
    owned: &OwnedRuns,
    owner: &str,
    id: &SessionId,
    wanted: Runs,
) -> Result<Option<SessionRow>> {
    let sql = format!("SELECT {} FROM sessions s WHERE s.owner = ? AND s.id = ?", *COLUMNS);
    let Some(mut session) = db.first(&sql, [owner, id.as_str()], describe)? else {
        return Ok(None);
    };
    if wanted != Runs::None {
        session.unfinished = runs::unfinished(db, owned, session.key, wanted.limit())?;
    }
    if let ([first], Runs::First) = (&session.unfinished[..], wanted) {
        let sql = "SELECT (SELECT size FROM requests WHERE run = key) AS size
            FROM runs INDEXED BY runs_unfinished WHERE session = ? AND ended_at IS NULL
                AND key != (SELECT key FROM runs WHERE id = ?)";
        session.others =
            super::uploads::amount(db, sql, params![session.key.0, first.info.id.as_str()])?;
    }
    Ok(Some(session))
}

/// Now, or just after the latest use of any session.
pub(super) fn next_moment(db: &Connection) -> Result<i64> {
    Ok(now_micros().max(db.number("SELECT max(updated_at) FROM sessions", [])? + 1))
}

fn filters(query: &SessionQuery, reading: &Reading) -> String {
    let found = format!(
        "s.key IN (SELECT holder FROM (
            SELECT word.key, holder.key AS holder FROM {MATCHES}
            CROSS JOIN sessions holder ON holder.key IN (
                SELECT session FROM runs WHERE key = m.run AND turn IS NOT NULL
                UNION ALL SELECT session FROM inherited WHERE run = m.run)
            UNION ALL SELECT word.key, holder.key FROM json_each(:indexed) AS word
            CROSS JOIN sessions holder INDEXED BY sessions_renamed
            WHERE holder.owner = :owner AND holder.title_words IS NOT NULL AND {}
        ) AS word GROUP BY holder HAVING {HAS_ALL_WORDS})",
        search::has_word("holder.title_words")
    );
    let pending = format!(
        "s.key IN (SELECT session FROM runs r INDEXED BY runs_pending
            WHERE r.owner = :owner AND r.session IS NOT NULL AND {IS_PENDING})"
    );
    let (index, first) = match (&reading.indexed, query.pending, &query.agent) {
        (Some(_), ..) => ("NOT INDEXED", &*found),
        _ if query.user.is_some() => ("INDEXED BY sessions_by_user", "s.user_id = :user"),
        (None, Some(true), _) => ("NOT INDEXED", &*pending),
        (None, _, Some(_)) => ("INDEXED BY sessions_by_agent", "s.agent = :agent"),
        (None, _, None) => ("INDEXED BY sessions_by_owner", "true"),
    };
    let has_checked_words = search::checks_out(&format!(
        "{} OR EXISTS (SELECT 1 FROM message_words m WHERE m.run IN ({RUNS}) AND {})",
        search::has_word("coalesce(s.title_words, '')"),
        search::has_word(WORDS)
    ));
    format!(
        "{index} WHERE {first} AND s.owner = :owner
            AND (:indexed IS NULL OR true) AND NOT s.deleted AND s.agent = coalesce(:agent, s.agent)
            AND (:pending IS NULL OR ({pending}) = :pending)
            AND (:user IS NULL OR s.user_id = :user) AND s.updated_at >= :since AND s.updated_at < :before
            AND {has_checked_words}
         ORDER BY s.updated_at DESC LIMIT :limit"
    )
}

pub(super) fn list(
    db: &Connection,
    owner: &str,
    query: &SessionQuery,
) -> Result<Page<SessionInfo>> {
    let cursor = paging::position(query.cursor.as_deref())?.unwrap_or(i64::MAX);
    let size = paging::page_size(query.limit);
    let params = named_params! {
        ":owner": owner,
        ":user": query.user,
        ":agent": query.agent,
        ":pending": query.pending,
        ":since": search::micros(query.since, i64::MIN),
        ":before": search::micros(query.until, i64::MAX).min(cursor),
    };
    let reading = Reading::of_page(query.q.as_deref(), size, |reading| {
        let sql = format!(
            "SELECT s.key, {WORDS} || ' ' || coalesce(s.title_words, '')
             FROM (SELECT s.key, s.title_words FROM sessions s {}) AS s
             LEFT JOIN message_words m ON m.run IN ({RUNS}) LIMIT :limit",
            filters(query, reading)
        );
        db.all(&sql, &*reading.with(params), |row| row.try_into())
    })?;
    let sql = format!("SELECT {} FROM sessions s {}", *COLUMNS, filters(query, &reading));
    let read = |row: &Row<'_>| Ok((row.get("updated_at")?, describe(row)?.info));
    Ok(paging::page(db.all(&sql, &*reading.with(params), read)?, size))
}

pub(super) fn has_run(db: &Connection, session: SessionKey, run: &RunId) -> Result<bool> {
    let sql = "SELECT session IS ?1 OR ?1 IN (SELECT session FROM inherited WHERE run = key)
        FROM runs WHERE id = ?2";
    Ok(db.number(sql, params![session.0, run.as_str()])? == 1)
}

pub(super) fn turn(
    db: &Connection,
    session: SessionKey,
    from: u64,
) -> Result<Option<(u64, RunId)>> {
    let sql = "SELECT turn, id FROM runs INDEXED BY runs_by_turn WHERE session = ?1 AND turn >= ?2
        UNION ALL SELECT turn, (SELECT id FROM runs WHERE key = run) FROM inherited
        WHERE session = ?1 AND turn >= ?2 ORDER BY turn LIMIT 1";
    db.first(sql, [session.0, from.try_into().unwrap_or(i64::MAX)], |row| {
        Ok((runs::count(row, "turn")?, row.get::<_, String>("id")?.into()))
    })
}

pub(super) fn path(db: &Connection, run: &RunId, end: &PathEnd) -> Result<Vec<RunId>> {
    let sql = "WITH RECURSIVE path AS (
            SELECT key, id, parent, 0 AS height FROM runs WHERE id = ?1
            UNION ALL
            SELECT r.key, r.id, r.parent, height + 1 FROM path JOIN runs r ON r.id = path.parent
            WHERE path.id IS NOT ?2
                AND NOT (?3 AND EXISTS (SELECT 1 FROM snapshots WHERE run = path.key))
        ) SELECT id FROM path ORDER BY height DESC";
    let last = if let PathEnd::Run(last) = end { Some(last.as_str()) } else { None };
    let params = params![run.as_str(), last, *end == PathEnd::Snapshot];
    db.all(sql, params, |row| row.get::<_, String>(0).map(Into::into))
}

pub(super) fn snapshot(db: &Connection, run: &RunId) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT data FROM snapshots WHERE run = (SELECT key FROM runs WHERE id = ?)";
    let data = db.first(sql, [run.as_str()], |row| row.get::<_, Vec<u8>>(0))?;
    data.map(|data| unpack_all(&[data])).transpose()
}

pub(super) fn save_snapshot(
    db: &Connection,
    run: &RunId,
    snapshot: &[u8],
    replaces: Option<RunId>,
) -> Result<()> {
    let sql = "DELETE FROM snapshots WHERE run = (SELECT key FROM runs WHERE id = ?)";
    db.change(sql, [replaces.as_ref().map(RunId::as_str)])?;
    let sql = "INSERT OR IGNORE INTO snapshots SELECT key, ? FROM runs WHERE id = ?";
    db.change(sql, params![pack(snapshot)?, run.as_str()]).map(drop)
}
