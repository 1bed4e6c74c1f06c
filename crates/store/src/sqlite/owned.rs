//! What is known in memory of each run that has an owner. One process holds the file, so a lease
//! needs no clock, and a commit of deltas touches no row but the journal's.

use foldhash::HashMap;
use runstream_protocol::RunId;
use rusqlite::Connection;

use super::segments;
use crate::{Claimed, Lines, NodeId, Result, packing::extend_tail};

/// Only the writer changes it, and only after the commit that makes the change true.
pub(super) type OwnedRuns = parking_lot::RwLock<HashMap<RunId, Owned>>;

pub(super) struct Owned {
    pub(super) key: i64,
    pub(super) node: NodeId,
    pub(super) claim_serial: u64,
    pub(super) claimed: Claimed,
    pub(super) sealed_seq: u64,
    pub(super) last_seq: u64,
    /// The lines after `sealed_seq`.
    pub(super) tail: Vec<u8>,
    /// The position of the journal row in which the tail starts.
    pub(super) tail_position: i64,
}

impl Owned {
    /// Writes the tail and `more` as a segment.
    pub(super) fn seal(&self, db: &Connection, more: &Lines) -> Result<()> {
        let last = self.last_seq + more.len() as u64;
        segments::seal(db, self.key, self.sealed_seq, last, &[&self.tail, more.bytes()])
    }

    pub(super) fn note_sealed(&mut self, last: u64) {
        (self.sealed_seq, self.last_seq, self.tail) = (last, last, Vec::new());
    }

    pub(super) fn note_journalled(&mut self, lines: &Lines, position: i64) {
        if self.tail.is_empty() {
            self.tail_position = position;
        }
        extend_tail(&mut self.tail, lines);
        self.last_seq = lines.last();
    }
}
