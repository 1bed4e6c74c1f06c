//! The journal: each commit's events in one row, so that a commit writes a few adjacent pages
//! however many runs are in it. Only recovery and erasure read it; until its events are sealed,
//! readers get them from memory.

use std::collections::{HashMap, HashSet};

use bytes::{Buf, BufMut};
use rusqlite::{Connection, params};

use super::{segments, sql::Sql};
use crate::{Lines, Result, packing::damaged};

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

fn rows(db: &Connection) -> Result<Vec<(i64, Vec<u8>)>> {
    db.all("SELECT position, frames FROM journal ORDER BY position", [], |row| row.try_into())
}

/// Seals whatever an earlier process left in the journal, and empties it.
pub(super) fn recover(db: &Connection) -> Result<()> {
    let mut tails: HashMap<i64, (u64, Vec<u8>)> = HashMap::new();
    for (_, row) in rows(db)? {
        for frame in split(&row)? {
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
    for (position, row) in rows(db)? {
        let mut kept = Vec::new();
        for frame in split(&row)?.iter().filter(|frame| !runs.contains(&frame.run)) {
            put_frame(&mut kept, frame.run, frame.after, frame.lines);
        }
        if kept.len() < row.len() {
            db.change("UPDATE journal SET frames = ? WHERE position = ?", params![kept, position])?;
        }
    }
    Ok(())
}
