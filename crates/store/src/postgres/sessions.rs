//! Reading sessions and their trees.

use runstream_protocol::{
    RunId, SessionId,
    api::{Page, SessionInfo, SessionQuery},
};

use super::{
    PostgresStore, runs,
    search::{self, HAS_ALL_WORDS, IS_PENDING, List, MATCHES},
    sql::{Fields, name, number, params},
};
use crate::{
    PathEnd, Result, Runs, SessionKey, SessionRow,
    packing::{pack, unpack_all},
    paging,
};

/// Reads a row of `session_states`.
fn describe(row: &Fields) -> Result<SessionInfo> {
    let (id, agent, context) = (row.name("id")?, row.name("agent")?, row.json("context")?);
    let mut info =
        SessionInfo::new(id, agent, context, row.time("created_at")?, row.time("updated_at")?);
    (info.title, info.user) = (row.text("title")?, row.name_if_any("user_id")?);
    info.metadata = row.json::<Option<_>>("metadata")?.unwrap_or_default();
    (info.head, info.active_run_id) = (row.name_if_any("head")?, row.name_if_any("active_id")?);
    info.pending = row.get("is_pending")?;
    Ok(info)
}

impl PostgresStore {
    pub(super) async fn find_session(
        &self,
        owner: &str,
        id: &SessionId,
        wanted: Runs,
    ) -> Result<Option<SessionRow>> {
        let sql = "SELECT *, EXISTS (
                SELECT FROM runstream.runs WHERE session = s.key AND ended_at IS NULL
            ) AS is_busy FROM runstream.session_states s WHERE owner = $1 AND id = $2";
        let Some(row) = self.db.first(sql, params![name(owner), name(id.as_str())]).await? else {
            return Ok(None);
        };
        let key = row.get("key")?;
        let sql = "SELECT * FROM runstream.run_states WHERE session = $1 AND ended_at IS NULL
            ORDER BY turn NULLS LAST LIMIT $2";
        let unfinished = match wanted != Runs::None && row.get("is_busy")? {
            true => self.db.all(sql, params![key, wanted.limit()]).await?,
            false => Vec::new(),
        };
        let sql = "SELECT (SELECT size FROM runstream.requests WHERE run = key) FROM runstream.runs
            WHERE session = $1 AND ended_at IS NULL AND key <> $2";
        let others = match (&unfinished[..], wanted) {
            ([first], Runs::First) => {
                self.amount(sql, params![key, first.get::<i64>("key")?]).await?
            }
            _ => Default::default(),
        };
        Ok(Some(SessionRow {
            key: SessionKey(key),
            info: describe(&row)?,
            version: row.count("version")?,
            turns: row.count("turns")?,
            deleted: row.get("deleted")?,
            others,
            unfinished: unfinished.iter().map(runs::describe).collect::<Result<_>>()?,
        }))
    }

    pub(super) async fn list_sessions(
        &self,
        owner: &str,
        query: SessionQuery,
    ) -> Result<Page<SessionInfo>> {
        let filters = &format!(
            "owner = $4 AND used > 0 AND used < $5 AND NOT deleted AND ($6 IS NULL OR agent = $6)
                AND ($1 IS NULL OR key = ANY (ARRAY(SELECT session FROM (
                    SELECT word, holder.session FROM {MATCHES}, LATERAL (
                        SELECT CASE WHEN turn IS NOT NULL THEN session END AS session
                        FROM runstream.runs WHERE key = m.run
                        UNION ALL SELECT session FROM runstream.inherited WHERE run = m.run
                    ) AS holder
                    UNION ALL SELECT word, key FROM unnest($1) AS word, runstream.sessions
                    WHERE owner = $4 AND title_words IS NOT NULL AND {}
                ) AS found GROUP BY session HAVING {HAS_ALL_WORDS})))
                AND ($7 IS NULL OR $7 = (key = ANY (ARRAY(
                    SELECT session FROM runstream.runs r
                    WHERE owner = $4 AND session IS NOT NULL AND {IS_PENDING}))))
                AND ($8 IS NULL OR updated_at >= to_timestamp($8))
                AND ($9 IS NULL OR updated_at < to_timestamp($9)) AND ($10 IS NULL OR user_id = $10)",
            search::has_word("title_words")
        );
        let texts = "SELECT r.title_words AS words WHERE r.title_words IS NOT NULL
            UNION ALL SELECT words FROM runstream.message_words WHERE run = ANY (ARRAY(
                SELECT key FROM runstream.runs WHERE session = r.key AND turn IS NOT NULL
                UNION ALL SELECT run FROM runstream.inherited WHERE session = r.key))";
        let list = List { view: "session_states", filters, order: "used", texts };
        let size = paging::page_size(query.limit);
        let before = paging::position(query.cursor.as_deref())?.unwrap_or(i64::MAX);
        let values = || {
            params![
                name(owner),
                before,
                query.agent.as_deref().map(name),
                query.pending,
                search::seconds(query.since),
                search::seconds(query.until),
                query.user.as_deref().map(name),
            ]
        };
        let rows = self.read_list(list, (query.q.as_deref(), size), values).await?;
        let sessions = rows.iter().map(|row| Ok((row.get("used")?, describe(row)?)));
        Ok(paging::page(sessions.collect::<Result<_>>()?, size))
    }

    pub(super) async fn holds_run(&self, session: SessionKey, run: &RunId) -> Result<bool> {
        let sql = "SELECT FROM (SELECT * FROM runstream.runs WHERE id = $2 OFFSET 0) r
            WHERE session = $1 OR $1 IN (SELECT session FROM runstream.inherited WHERE run = r.key)";
        Ok(self.db.first(sql, params![session.0, name(run.as_str())]).await?.is_some())
    }

    pub(super) async fn find_turn(
        &self,
        session: SessionKey,
        from: u64,
    ) -> Result<Option<(u64, RunId)>> {
        let sql = "(SELECT turn, id FROM runstream.runs WHERE session = $1 AND turn >= $2
                ORDER BY turn LIMIT 1)
            UNION ALL (SELECT turn, (SELECT id FROM runstream.runs WHERE key = run)
                FROM runstream.inherited WHERE session = $1 AND turn >= $2 ORDER BY turn LIMIT 1)
            ORDER BY turn LIMIT 1";
        let row = self.db.first(sql, params![session.0, number(from)]).await?;
        row.map(|row| Ok((row.count("turn")?, row.name("id")?))).transpose()
    }

    /// `OFFSET 0` has each step look its run up by its id, whatever the statistics say.
    pub(super) async fn find_path(&self, run: &RunId, end: PathEnd) -> Result<Vec<RunId>> {
        let sql = "WITH RECURSIVE path AS (
                SELECT key, id, parent, 0 AS height FROM runstream.runs WHERE id = $1
                UNION ALL
                SELECT r.key, r.id, r.parent, height + 1 FROM path,
                    LATERAL (SELECT * FROM runstream.runs WHERE id = path.parent OFFSET 0) r
                WHERE path.id IS DISTINCT FROM $2 AND NOT ($3 AND EXISTS (
                    SELECT FROM runstream.snapshots WHERE run = path.key OFFSET 0))
            ) SELECT id FROM path ORDER BY height DESC";
        let last = if let PathEnd::Run(last) = &end { Some(name(last.as_str())) } else { None };
        let params = params![name(run.as_str()), last, end == PathEnd::Snapshot];
        self.db.all(sql, params).await?.iter().map(|row| row.name("id")).collect()
    }

    pub(super) async fn find_snapshot(&self, run: &RunId) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT data FROM runstream.snapshots
            WHERE run = (SELECT key FROM runstream.runs WHERE id = $1)";
        let row = self.db.first(sql, params![name(run.as_str())]).await?;
        row.map(|row| unpack_all(&[row.get::<&[u8]>("data")?])).transpose()
    }

    pub(super) async fn insert_snapshot(
        &self,
        run: &RunId,
        snapshot: &[u8],
        replaces: Option<RunId>,
    ) -> Result<()> {
        let replaces = replaces.map(|run| name(run.as_str()));
        let sql = "WITH replaced AS (
                DELETE FROM runstream.snapshots WHERE run = (SELECT key FROM runstream.runs WHERE id = $3)
            ) INSERT INTO runstream.snapshots SELECT key, $2 FROM runstream.runs WHERE id = $1
            FOR KEY SHARE ON CONFLICT DO NOTHING";
        self.db.all(sql, params![name(run.as_str()), pack(snapshot)?, replaces]).await.map(drop)
    }
}
