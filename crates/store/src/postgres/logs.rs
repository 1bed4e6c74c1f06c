//! Reading logs. The cursors that wait at one moment are served by one statement.

use std::{collections::HashMap, sync::Arc};

use runstream_protocol::RunId;
use tokio::sync::{mpsc, oneshot};

use super::{
    PostgresStore,
    database::{Database, Lane},
    sql::{Fields, name, number, params},
};
use crate::{Chunk, Lines, Refusal, Result, StoreError, packing::unpack_into, paging::CHUNK_BYTES};

const CURSORS_PER_STATEMENT: usize = 2000;

/// A cursor, and who waits for its answer, which bounds their number.
pub(super) type ReadRequest = ((RunId, u64), oneshot::Sender<Result<Head>>);

/// Where a log stands, with the events after the cursor unless they must be read from segments.
#[derive(Clone)]
pub(super) struct Head {
    key: i64,
    sealed_seq: u64,
    chunk: Chunk,
}

pub(super) fn unknown(run: &RunId) -> StoreError {
    Refusal::UnknownRun(run.clone()).into()
}

/// Answers until the store is dropped. Readers at the same place share one answer.
pub(super) async fn follow(db: Arc<Database>, mut reads: mpsc::UnboundedReceiver<ReadRequest>) {
    let mut waiting = Vec::new();
    while reads.recv_many(&mut waiting, CURSORS_PER_STATEMENT).await > 0 {
        // One notification wakes many readers, and the others are about to ask.
        tokio::task::yield_now().await;
        let room = CURSORS_PER_STATEMENT - waiting.len();
        waiting.extend(std::iter::from_fn(|| reads.try_recv().ok()).take(room));
        let mut readers: HashMap<_, Vec<_>> = HashMap::new();
        waiting
            .drain(..)
            .for_each(|(cursor, reply)| readers.entry(cursor).or_default().push(reply));
        let (runs, afters): (Vec<_>, Vec<_>) =
            readers.keys().map(|(run, after)| (name(run.as_str()), number(*after))).unzip();
        let sql = "SELECT * FROM runstream.follow($1, $2)";
        let rows = db.all_on(Lane::Following, sql, params![runs, afters]).await;
        for (index, ((run, after), replies)) in readers.into_iter().enumerate() {
            let row = rows.as_ref().map_err(Clone::clone);
            let row = row.and_then(|rows| rows.get(index).ok_or_else(|| unknown(&run)));
            let head = row.and_then(|row| head(row, &run, after));
            replies.into_iter().for_each(|reply| drop(reply.send(head.clone())));
        }
    }
}

fn head(row: &Fields, run: &RunId, after: u64) -> Result<Head> {
    let key = row.get::<Option<i64>>("run_key")?.ok_or_else(|| unknown(run))?;
    let (last_seq, finished) = (row.count("log_end")?, row.get("finished")?);
    let lines = if row.get::<Option<i64>>("after_seq")?.is_some() {
        unpack(run, std::slice::from_ref(row))?
    } else {
        let bytes = row.get::<Option<Vec<u8>>>("appended")?.unwrap_or_default();
        let count = memchr::memchr_iter(b'\n', &bytes).count() as u64;
        Lines::new(last_seq.saturating_sub(count), bytes)
    };
    let lines = lines.slice(after, u64::MAX);
    Ok(Head { key, sealed_seq: row.count("sealed")?, chunk: Chunk { lines, last_seq, finished } })
}

impl PostgresStore {
    pub(super) async fn read_log(&self, run: &RunId, after: u64) -> Result<Chunk> {
        let (reply, answer) = oneshot::channel();
        self.reads.send(((run.clone(), after), reply)).map_err(|_| StoreError::Closed)?;
        let Head { key, sealed_seq, chunk } = answer.await.unwrap_or(Err(StoreError::Closed))?;
        if after >= sealed_seq || !chunk.lines.is_empty() {
            return Ok(chunk);
        }
        let lines = self.read_sealed(run, key, after).await?;
        Ok(Chunk { last_seq: chunk.last_seq.max(lines.last()), lines, ..chunk })
    }

    /// The sealed events that follow `after`, of which there are known to be some.
    async fn read_sealed(&self, run: &RunId, key: i64, after: u64) -> Result<Lines> {
        let sql = "SELECT after_seq, size, plain, data FROM (
                SELECT *, sum(size) OVER (ORDER BY last_seq) - size AS before FROM runstream.segments
                WHERE run = $1 AND last_seq > $2 ORDER BY last_seq LIMIT 16
            ) next WHERE before < $3 ORDER BY last_seq";
        let rows = self.db.all(sql, params![key, number(after), number(CHUNK_BYTES)]).await?;
        Ok(unpack(run, &rows)?.slice(after, u64::MAX))
    }
}

/// The events of consecutive segments.
fn unpack(run: &RunId, segments: &[Fields]) -> Result<Lines> {
    let start = segments.first().ok_or_else(|| unknown(run))?.count("after_seq")?;
    let mut bytes = Vec::new();
    for row in segments {
        match row.get("plain")? {
            true => bytes.extend_from_slice(row.get("data")?),
            false => unpack_into(&mut bytes, row.get("data")?)?,
        }
    }
    Ok(Lines::new(start, bytes))
}
