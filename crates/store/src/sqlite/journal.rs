//! The journal: each commit's events in one row, so that a commit writes a few adjacent pages
//! however many runs are in it. Only recovery and erasure read it; until its events are sealed,
//! readers get them from memory.

use std::collections::{HashMap, HashSet};

use bytes::{Buf, BufMut};
use rusqlite::{Connection, params};

use super::{segments, sql::Sql};
use crate::{
    Lines, Result,
    packing::{damaged, pack, unpack_all},
};

/// A row up to this size fits in a page with others as it is, and is not worth compressing.
const PLAIN_BYTES: usize = 1 << 10;

/// One run's events in one commit: three little-endian 64-bit numbers (the run's key, the `seq`
/// before the events, their size), and their lines.
struct Frame<'a> {
    run: i64,
    after: u64,
    lines: &'a [u8],
}

pub(super) fn put_frame(frames: &mut Vec<u8>, run: i64, after: u64, lines: &[u8]) {
    frames.put_i64_le(run);
    frames.put_u64_le(after);
    frames.put_u64_le(lines.len() as u64);
    frames.put_slice(lines);
}

fn split(mut bytes: &[u8]) -> Result<Vec<Frame<'_>>> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let run = bytes.try_get_i64_le().map_err(damaged)?;
        let after = bytes.try_get_u64_le().map_err(damaged)?;
        let size = bytes.try_get_u64_le().map_err(damaged)? as usize;
        let lines = bytes.split_off(..size).ok_or_else(|| damaged("a journal row is cut short"))?;
        frames.push(Frame { run, after, lines });
    }
    Ok(frames)
}

pub(super) fn put_row(db: &Connection, position: i64, frames: &[u8]) -> Result<()> {
    let packed = (frames.len() > PLAIN_BYTES).then(|| pack(frames)).transpose()?;
    let row = params![position, packed.as_deref().unwrap_or(frames), packed.is_some()];
    db.change("INSERT OR REPLACE INTO journal VALUES (?, ?, ?)", row).map(drop)
}

fn rows(db: &Connection) -> Result<impl Iterator<Item = Result<(i64, Vec<u8>)>>> {
    let sql = "SELECT position, frames, is_packed FROM journal ORDER BY position";
    let rows = db.all(sql, [], |row| <(i64, Vec<u8>, bool)>::try_from(row))?;
    Ok(rows.into_iter().map(|(position, frames, is_packed)| {
        Ok((position, if is_packed { unpack_all(&[frames])? } else { frames }))
    }))
}

/// Seals whatever an earlier process left in the journal, and empties it.
pub(super) fn recover(db: &Connection) -> Result<()> {
    let mut tails: HashMap<i64, (u64, Vec<u8>)> = HashMap::new();
    for row in rows(db)? {
        for frame in split(&row?.1)? {
            let sql = "SELECT sealed_seq FROM runs WHERE key = ?";
            let sealed = db.first(sql, [frame.run], |row| row.get::<_, i64>(0))?;
            if sealed.is_some_and(|sealed| frame.after >= sealed as u64) {
                let tail = tails.entry(frame.run).or_insert((frame.after, Vec::new()));
                tail.1.extend_from_slice(frame.lines);
            }
        }
    }
    for (run, (after, bytes)) in tails {
        let lines = Lines::new(after, bytes);
        segments::seal(db, run, after, lines.last(), &[lines.bytes()])?;
    }
    db.change("DELETE FROM journal", []).map(drop)
}

/// Takes these runs' events out of the rows that other runs still need.
pub(super) fn erase(db: &Connection, runs: &HashSet<i64>) -> Result<()> {
    for row in rows(db)? {
        let ((position, row), mut kept) = (row?, Vec::new());
        for frame in split(&row)?.iter().filter(|frame| !runs.contains(&frame.run)) {
            put_frame(&mut kept, frame.run, frame.after, frame.lines);
        }
        if kept.len() < row.len() {
            put_row(db, position, &kept)?;
        }
    }
    Ok(())
}
