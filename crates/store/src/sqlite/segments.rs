//! A run's sealed events, compressed.

use rusqlite::{Connection, Row, params};

use super::sql::Sql;
use crate::{
    Lines, Result,
    packing::{SEGMENT_BYTES, damaged, pack, unpack_into},
};

/// Adds the events, which follow those already sealed.
pub(super) fn seal(
    db: &Connection,
    run: i64,
    after: u64,
    last: u64,
    parts: &[&[u8]],
) -> Result<()> {
    if after == last {
        return Ok(());
    }
    let mut small = db.prepare_cached(
        "SELECT after_seq, data FROM segments WHERE run = ? AND last_seq = ? AND size < ?",
    )?;
    let (mut start, mut bytes) = (after as i64, Vec::new());
    // A damaged segment is left as it is, so that it cannot fail the commit of other runs.
    if let Some(row) = small.query(params![run, start, SEGMENT_BYTES as i64])?.next()?
        && expand(row, &mut bytes).is_ok()
    {
        start = row.get(0)?;
    }
    db.change("DELETE FROM segments WHERE run = ? AND last_seq > ?", [run, start])?;
    parts.iter().for_each(|part| bytes.extend_from_slice(part));
    let data = pack(&bytes)?;
    db.change(
        "INSERT INTO segments VALUES (?, ?, ?, ?, ?)",
        params![run, start, last as i64, bytes.len() as i64, data],
    )?;
    db.change("UPDATE runs SET sealed_seq = ? WHERE key = ?", [last as i64, run]).map(drop)
}

/// The sealed events that follow `after`, from as many segments as it takes to reach `enough` bytes.
pub(super) fn read(db: &Connection, run: i64, after: u64, enough: usize) -> Result<Lines> {
    let mut statement = db.prepare_cached(
        "SELECT after_seq, data FROM segments WHERE run = ? AND last_seq > ? ORDER BY last_seq",
    )?;
    let mut rows = statement.query([run, after.try_into().unwrap_or(i64::MAX)])?;
    let (mut start, mut bytes) = (None, Vec::new());
    while bytes.len() < enough
        && let Some(row) = rows.next()?
    {
        start.get_or_insert(row.get::<_, i64>(0)? as u64);
        expand(row, &mut bytes)?;
    }
    Ok(Lines::new(start.unwrap_or(after), bytes).slice(after, u64::MAX))
}

/// Appends the lines of a row whose second column is `data`.
fn expand(row: &Row<'_>, bytes: &mut Vec<u8>) -> Result<()> {
    unpack_into(bytes, row.get_ref(1)?.as_blob().map_err(damaged)?)
}
