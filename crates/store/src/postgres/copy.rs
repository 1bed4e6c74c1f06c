//! Moving an SQLite store into PostgreSQL, in one transaction that commits once it is verified.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    pin::pin,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use futures_util::TryStreamExt;
use rusqlite::{Connection, types::ValueRef};
use tokio::runtime::Handle;
use tokio_postgres::{
    Row, Transaction,
    binary_copy::BinaryCopyInWriter,
    types::{ToSql, Type},
};

use super::{PostgresStore, database::Lane, sql::name};
use crate::{
    Result, StoreError,
    packing::{damaged, unpack_all},
    sqlite::{PROGRESS, finish_purging, open_at_rest},
};

/// What a [`copy`] moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Copied {
    /// Sessions.
    pub sessions: u64,
    /// Runs, finished or not.
    pub runs: u64,
    /// The events of those runs.
    pub events: u64,
}

/// Each table and its columns. A column with `=` is filled from that expression.
const TABLES: [(&str, &str); 18] = [
    (
        "sessions",
        "key owner id agent head version deleted turns used=updated_at created_at updated_at title \
         title_words context user_id metadata",
    ),
    (
        "runs",
        "key id owner agent queue terms session parent turn interrupts status claimable cancelled \
         token attempts log_version sealed_seq last_command revision refuses_steering pending \
         created_at ended_at progress=whole_progress user_id share",
    ),
    ("inherited", "session turn run"),
    ("requests", "run request size"),
    ("histories", "run history"),
    ("commands", "run number steers call_id command size"),
    ("idempotency_keys", "owner name run steered fingerprint"),
    ("segments", "run after_seq last_seq size data"),
    ("blobs", "id"),
    ("blob_parts", "blob number data"),
    ("blob_holders", "run holder blob"),
    ("message_words", "run owner words=unpack_words(words)"),
    ("unindexed", "run"),
    ("users", "owner user_id created_at version window_at runs tokens cost_usd is_unpriced"),
    (
        "usage",
        "owner user_id day agent model runs input_tokens output_tokens cache_read_tokens \
         unpriced_tokens cost_usd failed_runs timed_calls first_token_ms",
    ),
    ("secrets", "owner user_id name sealed updated_at"),
    ("uploads", "id owner user_id size blob created_at content"),
    ("deliveries", "run owner body attempts due_at"),
];
/// SQLite needs no table of these.
const BLOBS: &str = "CREATE TEMP VIEW blobs AS SELECT blob AS id FROM blob_holders
    UNION SELECT blob FROM uploads WHERE blob IS NOT NULL";

/// Holds off nodes and other copies, and then counts what would be in the way.
const LOCK: &str = "LOCK runstream.nodes, runstream.sessions, runstream.runs IN EXCLUSIVE MODE";
const IN_THE_WAY: &str =
    "SELECT EXISTS (SELECT FROM runstream.runs) OR EXISTS (SELECT FROM runstream.sessions),
    EXISTS (SELECT FROM runstream.nodes WHERE expires_at > now())";
const GO_ON: &str = "
    SELECT setval('runstream.runs_key_seq', max(key)) FROM runstream.runs;
    SELECT setval('runstream.sessions_key_seq', max(key)), setval('runstream.session_uses', max(used))
    FROM runstream.sessions;
    ANALYZE runstream.sessions, runstream.runs, runstream.segments, runstream.idempotency_keys";

fn failed(why: impl Into<String>) -> StoreError {
    StoreError::Failed(why.into())
}

/// Copies the file, which no process may hold, into a database that has no runs and no nodes.
pub async fn copy(from: &Path, to: &str) -> Result<Copied> {
    if !from.is_file() {
        return Err(failed(format!("There is no store at {}.", from.display())));
    }
    let (from, to, runtime) = (from.to_owned(), to.to_owned(), Handle::current());
    // SQLite's rows cannot move between threads.
    let copying = tokio::task::spawn_blocking(move || {
        let source = open_at_rest(&from).map_err(|why| why.on_opening(from.display()))?;
        finish_purging(&source.db)?;
        source.db.execute_batch(BLOBS)?;
        source.db.execute_batch(&format!(
            "CREATE TEMP VIEW runs AS SELECT r.*, {PROGRESS} AS whole_progress FROM main.runs r"
        ))?;
        runtime.block_on(copy_all(&source.db, &source.secret, &to))
    });
    copying.await.unwrap_or(Err(StoreError::Closed))
}

async fn copy_all(source: &Connection, secret: &[u8], to: &str) -> Result<Copied> {
    let store = PostgresStore::connect(to).await?;
    let mut connection = store.db.connection(Lane::Requests).await?;
    let target = connection.transaction().await?;
    target.batch_execute(LOCK).await?;
    let found = target.query_one(IN_THE_WAY, &[]).await?;
    if found.try_get(0)? {
        return Err(failed("The database has runs or sessions already. Copy into an empty one."));
    } else if found.try_get(1)? {
        return Err(failed("A server is using the database. Stop it first."));
    }
    let mut counts = Vec::new();
    for (table, columns) in TABLES {
        counts.push(copy_table(source, &target, table, columns).await?);
    }
    let events = verify_logs(&target).await?;
    target.execute("UPDATE runstream.settings SET secret = $1", &[&secret]).await?;
    target.batch_execute(GO_ON).await?;
    target.commit().await?;
    Ok(Copied { sessions: counts[0], runs: counts[1], events })
}

/// Writes the rows, reads them back, and gives their number.
async fn copy_table(
    source: &Connection,
    target: &Transaction<'_>,
    table: &str,
    columns: &str,
) -> Result<u64> {
    let columns =
        columns.split(' ').map(|column| column.split_once('=').unwrap_or((column, column)));
    let (names, sources): (Vec<_>, Vec<_>) = columns.unzip();
    let (names, sources) = (names.join(", "), sources.join(", "));
    let select = target.prepare(&format!("SELECT {names} FROM runstream.{table}")).await?;
    let types: Vec<_> = select.columns().iter().map(|column| column.type_().clone()).collect();

    let sink =
        target.copy_in(&format!("COPY runstream.{table} ({names}) FROM STDIN BINARY")).await?;
    let (mut writer, mut sent) = (pin!(BinaryCopyInWriter::new(sink, &types)), Digest::default());
    let mut statement = source.prepare(&format!("SELECT {sources} FROM {table}"))?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let cell = |(index, kind)| Cell::convert(row.get_ref(index)?, kind);
        let cells = types.iter().enumerate().map(cell).collect::<Result<Vec<_>>>()?;
        writer.as_mut().write_raw(cells.iter().map(Cell::as_sql)).await?;
        sent.add(&cells);
    }
    writer.finish().await?;

    let (mut rows, mut found) = (pin!(target.query_raw(&select, [0; 0]).await?), Digest::default());
    while let Some(row) = rows.try_next().await? {
        found
            .add(&(0..row.len()).map(|index| Cell::read(&row, index)).collect::<Result<Vec<_>>>()?);
    }
    match sent == found {
        true => Ok(sent.rows),
        false => {
            Err(failed(format!("The copy of `{table}` differs from the original, and is undone.")))
        }
    }
}

/// Checks that each run's segments pass their checksums and hold its events with no gap. Gives the
/// number of events.
async fn verify_logs(target: &Transaction<'_>) -> Result<u64> {
    let sql = "SELECT r.id, s.data, s.last_seq - s.after_seq,
            s.after_seq = lag(s.last_seq, 1, 0::bigint) OVER log
                AND (s.last_seq = r.sealed_seq OR lead(s.last_seq) OVER log IS NOT NULL)
        FROM runstream.runs r LEFT JOIN runstream.segments s ON s.run = r.key
        WHERE r.sealed_seq > 0 WINDOW log AS (PARTITION BY r.key ORDER BY s.last_seq)";
    let (mut rows, mut events) = (pin!(target.query_raw(sql, [0; 0]).await?), 0);
    while let Some(row) = rows.try_next().await? {
        let whole = || {
            let lines = unpack_all(&[row.try_get::<_, &[u8]>(1).ok()?]).ok()?;
            let count = memchr::memchr_iter(b'\n', &lines).count() as i64;
            (count == row.try_get::<_, i64>(2).ok()? && row.try_get(3).ok()?)
                .then_some(count as u64)
        };
        let run: &str = row.try_get(0)?;
        events +=
            whole().ok_or_else(|| damaged(format!("the log of `{run}`, so nothing is copied")))?;
    }
    Ok(events)
}

/// Of rows in any order.
#[derive(Default, PartialEq)]
struct Digest {
    rows: u64,
    sum: u64,
}

impl Digest {
    fn add(&mut self, cells: &[Cell]) {
        let mut hasher = DefaultHasher::new();
        cells.hash(&mut hasher);
        (self.rows, self.sum) = (self.rows + 1, self.sum.wrapping_add(hasher.finish()));
    }
}

#[derive(Hash)]
enum Cell {
    Flag(Option<bool>),
    Number(Option<i64>),
    Fraction(Fraction),
    Time(Option<SystemTime>),
    Name(Option<String>),
    Names(Option<Vec<String>>),
    Bytes(Option<Vec<u8>>),
}

struct Fraction(f64);

impl Hash for Fraction {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.to_bits().hash(hasher);
    }
}

impl Cell {
    fn convert(value: ValueRef<'_>, kind: &Type) -> Result<Self> {
        let number = || value.as_i64_or_null().map_err(damaged);
        let time = |micros: i64| UNIX_EPOCH + Duration::from_micros(micros.unsigned_abs());
        Ok(match *kind {
            Type::BOOL => Self::Flag(number()?.map(|flag| flag != 0)),
            Type::INT8 => Self::Number(number()?),
            Type::FLOAT8 => Self::Fraction(Fraction(value.as_f64().map_err(damaged)?)),
            Type::TIMESTAMPTZ => Self::Time(number()?.map(time)),
            Type::TEXT => Self::Name(value.as_str_or_null().map_err(damaged)?.map(name)),
            Type::TEXT_ARRAY => {
                let json = value.as_str_or_null().map_err(damaged)?.unwrap_or("null");
                let names: Option<Vec<String>> = serde_json::from_str(json)?;
                Self::Names(names.map(|names| names.iter().map(|one| name(one)).collect()))
            }
            _ => Self::Bytes(value.as_bytes_or_null().map_err(damaged)?.map(Vec::from)),
        })
    }

    fn read(row: &Row, index: usize) -> Result<Self> {
        Ok(match *row.columns()[index].type_() {
            Type::BOOL => Self::Flag(row.try_get(index)?),
            Type::INT8 => Self::Number(row.try_get(index)?),
            Type::FLOAT8 => Self::Fraction(Fraction(row.try_get(index)?)),
            Type::TIMESTAMPTZ => Self::Time(row.try_get(index)?),
            Type::TEXT => Self::Name(row.try_get(index)?),
            Type::TEXT_ARRAY => Self::Names(row.try_get(index)?),
            _ => Self::Bytes(row.try_get(index)?),
        })
    }

    fn as_sql(&self) -> &dyn ToSql {
        match self {
            Self::Flag(value) => value,
            Self::Number(value) => value,
            Self::Fraction(value) => &value.0,
            Self::Time(value) => value,
            Self::Name(value) => value,
            Self::Names(value) => value,
            Self::Bytes(value) => value,
        }
    }
}
