//! Describing sessions and their turns.

use futures_util::{StreamExt, stream};
use runstream_protocol::{
    SessionId,
    api::{MessageQuery, Page, SessionInfo, SessionQuery},
};
use serde_json::Value;

use super::{
    PostgresStore,
    database::Lane,
    sql::{Fields, name, number, params},
};
use crate::{
    Refusal, Result, Turn,
    rules::{self, TURN_PAGE_BYTES},
};

const TURNS_READ_AT_ONCE: usize = 4;

/// Reads a row of `session_states`.
pub(super) fn describe(row: &Fields) -> Result<SessionInfo> {
    let (id, agent, context) = (row.name("id")?, row.name("agent")?, row.json("context")?);
    let mut info =
        SessionInfo::new(id, agent, context, row.time("created_at")?, row.time("updated_at")?);
    (info.title, info.active_run_id) = (row.text("title")?, row.name_if_any("active_id")?);
    Ok(info)
}

impl PostgresStore {
    pub(super) async fn find_session(&self, owner: &str, id: &SessionId) -> Result<Fields> {
        let sql = "SELECT * FROM runstream.session_states WHERE owner = $1 AND id = $2";
        let found = self.db.first(sql, params![name(owner), name(id.as_str())]).await?;
        found.ok_or_else(|| Refusal::UnknownSession(id.clone()).into())
    }

    pub(super) async fn make_session(
        &self,
        owner: &str,
        id: &SessionId,
        agent: &str,
        context: Option<Value>,
    ) -> Result<SessionInfo> {
        let json = context.as_ref().map(serde_json::to_vec).transpose()?;
        let params = params![name(owner), name(id.as_str()), name(agent), json];
        let sql = "SELECT * FROM runstream.create_session($1, $2, $3, $4)";
        let session = describe(&self.db.one(Lane::Requests, sql, params).await?)?;
        Ok(rules::same_session(session, agent, context)?)
    }

    pub(super) async fn list_sessions(
        &self,
        owner: &str,
        query: SessionQuery,
    ) -> Result<Page<SessionInfo>> {
        let sql = "SELECT * FROM runstream.session_states
            WHERE owner = $1 AND used > 0 AND used < $2 AND ($3 IS NULL OR agent = $3)
            ORDER BY used DESC LIMIT $4";
        let before = rules::position(query.cursor.as_deref())?.unwrap_or(i64::MAX);
        let (agent, size) = (query.agent.as_deref().map(name), rules::page_size(query.limit));
        let rows = self.db.all(sql, params![name(owner), before, agent, number(size + 1)]).await?;
        let sessions = rows.iter().map(|row| Ok((row.get("used")?, describe(row)?)));
        Ok(rules::page(sessions.collect::<Result<_>>()?, size))
    }

    pub(super) async fn list_turns(
        &self,
        owner: &str,
        id: &SessionId,
        query: MessageQuery,
    ) -> Result<Page<Turn>> {
        let after = rules::position(query.cursor.as_deref())?.unwrap_or(0);
        let (session, size) = (self.find_session(owner, id).await?, rules::page_size(query.limit));
        let sql = "SELECT turn, key, id, sealed_seq, last_seq FROM runstream.run_states
            WHERE session = $1 AND turn > $2 ORDER BY turn LIMIT $3";
        let rows =
            self.db.all(sql, params![session.get::<i64>("key")?, after, number(size + 1)]).await?;
        let (count, mut turns, mut bytes) = (rows.len(), Vec::new(), 0);
        let reads = stream::iter(rows).take(size).map(|row| self.read_turn(row));
        let mut reads = reads.buffered(TURNS_READ_AT_ONCE);
        let mut last = 0;
        while bytes < TURN_PAGE_BYTES
            && let Some((position, turn)) = reads.next().await.transpose()?
        {
            bytes += turn.outline.iter().map(|lines| lines.bytes().len()).sum::<usize>();
            last = position;
            turns.push(turn);
        }
        let next = (turns.len() < count).then(|| last.to_string());
        Ok(Page::new(turns, next))
    }

    async fn read_turn(&self, row: Fields) -> Result<(i64, Turn)> {
        let (mut turn, mut after) = (Turn { run: row.name("id")?, outline: Vec::new() }, 0);
        while after < row.count("last_seq")? {
            let lines = match after < row.count("sealed_seq")? {
                true => self.read_sealed(&turn.run, row.get("key")?, after).await?,
                false => self.read_log(&turn.run, after).await?.lines,
            };
            if lines.is_empty() {
                break;
            }
            turn.outline.extend(lines.filter(|line| !line.provisional));
            after = lines.last();
        }
        Ok((row.get("turn")?, turn))
    }
}
