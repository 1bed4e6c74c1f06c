//! Large strings. Triggers erase each with the last of its holders.

use std::ops::Range;

use rusqlite::{Connection, params};

use super::sql::Sql;
use crate::{
    Blob, Holder, Refusal, Result,
    packing::{pack_parts, unpack_all},
};

const IS_UPLOADED: &str = "SELECT 1 FROM uploads WHERE blob = ? AND content IS NOT NULL";

pub(super) fn keep(db: &Connection, run: i64, holder: Holder, blob: &Blob) -> Result<()> {
    if db.number("SELECT 1 FROM blob_holders WHERE blob = ?", [&blob.id])? == 0 {
        if blob.content.is_empty() && db.number(IS_UPLOADED, [&blob.id])? == 0 {
            return Err(Refusal::UnknownBlob.into());
        }
        put_parts(db, &blob.id, 0, pack_parts(&blob.content))?;
    }
    let sql = "INSERT OR IGNORE INTO blob_holders VALUES (?, ?, ?)";
    db.change(sql, params![run, holder.number(), blob.id]).map(drop)
}

/// An upload may have stored some of them already.
pub(super) fn put_parts(
    db: &Connection,
    id: &str,
    first: u32,
    parts: impl Iterator<Item = Result<Vec<u8>>>,
) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO blob_parts VALUES (?, ?, ?)";
    (first..)
        .zip(parts)
        .try_for_each(|(number, part)| db.change(sql, params![id, number, part?]).map(drop))
}

pub(super) fn read(db: &Connection, id: &str, parts: Range<u32>) -> Result<Vec<u8>> {
    let sql =
        "SELECT data FROM blob_parts WHERE blob = ? AND number >= ? AND number < ? ORDER BY number";
    unpack_all(&db.all(sql, params![id, parts.start, parts.end], |row| row.get::<_, Vec<u8>>(0))?)
}
