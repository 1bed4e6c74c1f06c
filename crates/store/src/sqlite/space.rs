//! Keeping a way out of a full disk. Deleting is that way, and it needs a little room of its own.
//!
//! So some blocks are kept in reserve, past the end of the lock file, and given up only while the
//! writer deletes or shrinks the file. And no large write is committed unless there is room to move it
//! from the write-ahead log into the file, since the log could otherwise never be emptied.

use std::{fs::File, time::Duration};

use rusqlite::{Connection, ffi};

use super::{sql::Sql, writer::Writer};
use crate::Result;

/// The write-ahead log is emptied at a quarter of this. The reserve is at most an eighth of the disk.
const RESERVE_BYTES: u64 = 8 << 20;
/// A store of less than this gives up its reserve when it closes.
const SMALL_STORE_BYTES: u64 = 1 << 20;
/// The reserve covers a write that is smaller than this.
const LARGE_WRITE_PAGES: u64 = 64;

/// Blocks that the store holds and does not use. Only Linux has the means.
pub(super) struct Reserve(pub(super) File);

impl Reserve {
    pub(super) fn release(&self) {
        self.0.set_len(0).ok();
    }

    /// Takes as much of it as there is room for.
    pub(super) fn take(&self) {
        #[cfg(target_os = "linux")]
        if let Ok(disk) = rustix::fs::fstatvfs(&self.0) {
            let bytes = (disk.f_blocks / 8).min(disk.f_bavail) * disk.f_frsize;
            let flags = rustix::fs::FallocateFlags::KEEP_SIZE;
            rustix::fs::fallocate(&self.0, flags, 0, bytes.min(RESERVE_BYTES)).ok();
        }
    }
}

/// The size of the database, with what is in its write-ahead log and its open transaction.
pub(super) fn pages(db: &Connection) -> Result<u64> {
    Ok(db.number("PRAGMA page_count", [])? as u64)
}

/// Refuses a transaction that has grown the database by more than the disk could hold twice.
pub(super) fn check_growth(db: &Connection, pages_before: u64) -> Result<()> {
    let growth = pages(db)?.saturating_sub(pages_before);
    if growth <= LARGE_WRITE_PAGES {
        return Ok(());
    }
    let growth = growth * db.number("PRAGMA page_size", [])? as u64;
    if free_bytes(db).is_some_and(|free| free < 2 * growth) {
        return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_FULL), None).into());
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn free_bytes(db: &Connection) -> Option<u64> {
    rustix::fs::statvfs(db.path()?).ok().map(|disk| disk.f_bavail * disk.f_frsize)
}

#[cfg(not(target_os = "linux"))]
fn free_bytes(_: &Connection) -> Option<u64> {
    None
}

impl Writer {
    /// Deleting from a small store frees less than the reserve takes, and the terminal keeps many such.
    pub(super) fn release_reserve_if_small(&self) {
        let bytes = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        if self.db.number(bytes, []).is_ok_and(|bytes| (bytes as u64) < SMALL_STORE_BYTES) {
            self.reserve.release();
        }
    }

    /// Does `work`, which frees pages, with the reserve to spend, and gives those pages to the disk.
    /// To overwrite them first would take as much room again, so they are only cut off the file.
    pub(super) fn with_reserve(&mut self, work: impl FnOnce(&mut Self)) -> Result<()> {
        self.reserve.release();
        self.db.execute_batch("PRAGMA secure_delete = FAST")?;
        self.scrub(Duration::ZERO).ok();
        work(self);
        let shrunk = self.shrink_fully();
        self.reserve.take();
        self.db.execute_batch("PRAGMA secure_delete = ON")?;
        shrunk
    }

    /// After a write has failed: free pages in the file are no use to the write-ahead log.
    pub(super) fn make_room(&mut self) {
        if self.db.number("PRAGMA freelist_count", []).is_ok_and(|pages| pages > 0) {
            self.with_reserve(|_| {}).ok();
        }
    }

    fn shrink_fully(&mut self) -> Result<()> {
        loop {
            self.scrub(Duration::ZERO)?;
            if !self.shrink(64)? {
                return self.scrub(Duration::ZERO);
            }
        }
    }

    /// Cuts up to this many free pages off the file. True if it has, and more are left.
    pub(super) fn shrink(&self, pages: u32) -> Result<bool> {
        let free_pages = || self.db.number("PRAGMA freelist_count", []);
        let before = free_pages()?;
        self.db.all(&format!("PRAGMA incremental_vacuum({pages})"), [], |_| Ok(()))?;
        Ok((1..before).contains(&free_pages()?))
    }
}
