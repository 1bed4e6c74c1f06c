//! Reading runs.

use runstream_protocol::{
    RunId,
    api::{Page, RunInfo, RunQuery},
};

use super::{
    PostgresStore,
    logs::unknown,
    search::{self, HAS_ALL_WORDS, IS_PENDING, List, MATCHES},
    sql::{Fields, decode, name, number, params, time},
};
use crate::{CommandRow, KeyUse, Origin, Result, RunRow, StoredCommand, packing::damaged, paging};

/// Reads a row of `run_states`.
pub(super) fn describe(row: &Fields) -> Result<RunRow> {
    let status = row.get::<&str>("status")?.parse().map_err(damaged)?;
    let (session, created_at) = (row.name_if_any("session_id")?, row.time("created_at")?);
    let mut info = RunInfo::new(row.name("id")?, row.name("agent")?, session, status, created_at);
    (info.parent, info.user) = (row.name_if_any("parent")?, row.name_if_any("user_id")?);
    info.last_seq = row.count("last_seq")?;
    info.ended_at = row.get::<Option<_>>("ended_at")?.map(time);
    let mut commands: Vec<CommandRow> =
        serde_json::from_str(row.get::<Option<&str>>("commands")?.unwrap_or("[]"))?;
    for call in commands.iter_mut().filter_map(|command| command.call_id.as_mut()) {
        *call = decode(call.as_str()).into();
    }
    let run = RunRow {
        info,
        queue: row.name_if_any("queue")?,
        terms: row.name_if_any("terms")?,
        turn: row.count_if_any("turn")?,
        interrupts: row.get("interrupts")?,
        claimable: row.get("claimable")?,
        cancelled: row.get("cancelled")?,
        last_steering: 0,
        refuses_steering: row.get("refuses_steering")?,
        revision: row.count("revision")?,
        last_command: row.count("last_command")?,
        request_bytes: row.count_if_any("request_bytes")?,
        commands,
    };
    Ok(run.with_progress(row.json("progress")?))
}

impl PostgresStore {
    pub(super) async fn find_run(&self, owner: &str, run: &RunId) -> Result<RunRow> {
        let sql = "SELECT * FROM runstream.find_run($1, $2)";
        let row = self.db.first(sql, params![name(run.as_str()), name(owner)]).await?;
        describe(&row.ok_or_else(|| unknown(run))?)
    }

    pub(super) async fn list_runs(&self, owner: &str, query: RunQuery) -> Result<Page<RunRow>> {
        let session = "(SELECT key FROM runstream.sessions WHERE owner = $4 AND id = $8)";
        let filters = &format!(
            "owner = $4 AND key < $5 AND ($6 IS NULL OR agent = $6) AND ($7 IS NULL OR status = $7)
                AND ($8 IS NULL OR key = ANY (ARRAY(
                    SELECT key FROM runstream.runs WHERE session = {session}
                    UNION ALL SELECT run FROM runstream.inherited WHERE session = {session})))
                AND ($1 IS NULL OR key = ANY (ARRAY(
                    SELECT m.run FROM {MATCHES} GROUP BY m.run HAVING {HAS_ALL_WORDS})))
                AND ($9 IS NULL OR {IS_PENDING} = $9)
                AND ($10 IS NULL OR created_at >= to_timestamp($10))
                AND ($11 IS NULL OR created_at < to_timestamp($11)) AND ($12 IS NULL OR user_id = $12)"
        );
        let texts = "SELECT words FROM runstream.message_words WHERE run = r.key";
        let list = List { view: "run_states", filters, order: "key", texts };
        let size = paging::page_size(query.limit);
        let before = paging::position(query.cursor.as_deref())?.unwrap_or(i64::MAX);
        let values = || {
            params![
                name(owner),
                before,
                query.agent.as_deref().map(name),
                query.status.map(<&str>::from),
                query.session_id.as_ref().map(|id| name(id.as_str())),
                query.pending,
                search::seconds(query.since),
                search::seconds(query.until),
                query.user.as_deref().map(name),
            ]
        };
        let rows = self.read_list(list, (query.q.as_deref(), size), values).await?;
        let runs = rows.iter().map(|row| Ok((row.get("key")?, describe(row)?)));
        Ok(paging::page(runs.collect::<Result<_>>()?, size))
    }

    pub(super) async fn find_origin(&self, run: &RunId) -> Result<Origin> {
        let sql = "SELECT * FROM runstream.find_origin($1)";
        let row = self.db.first(sql, params![name(run.as_str())]).await?;
        let row = row.ok_or_else(|| unknown(run))?;
        let parent = row.name_if_any("parent")?;
        Ok(Origin {
            request: row.text("request")?,
            history: row.text("history")?,
            parent,
            is_shared: row.get("is_shared")?,
        })
    }

    pub(super) async fn find_commands(
        &self,
        run: &RunId,
        after: u64,
    ) -> Result<Vec<StoredCommand>> {
        let sql = "SELECT number, command FROM runstream.find_commands($1, $2)";
        let rows = self.db.all(sql, params![name(run.as_str()), number(after)]).await?;
        let read = |row: &Fields| {
            Ok(StoredCommand { number: row.count("number")?, command: row.json("command")? })
        };
        rows.iter().map(read).collect()
    }

    pub(super) async fn find_key_use(&self, owner: &str, key: &str) -> Result<Option<KeyUse>> {
        let sql = "SELECT (SELECT id FROM runstream.runs WHERE key = run), steered, fingerprint
            FROM runstream.idempotency_keys WHERE owner = $1 AND name = $2";
        let Some(row) = self.db.first(sql, params![name(owner), name(key)]).await? else {
            return Ok(None);
        };
        let (steered, fingerprint) = (row.get("steered")?, row.get("fingerprint")?);
        Ok(Some(KeyUse { run: row.name("id")?, steered, fingerprint }))
    }
}
