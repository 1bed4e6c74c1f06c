//! Large strings. Triggers erase each with the last of its holders.

use std::ops::Range;

use rusqlite::{Connection, params};

use super::sql::Sql;
use crate::{
    Blob, Holder, Result,
    packing::{pack_parts, unpack_all},
};

pub(super) fn keep(db: &Connection, run: i64, holder: Holder, blob: &Blob) -> Result<()> {
    if db.number("SELECT 1 FROM blob_holders WHERE blob = ?", [&blob.id])? == 0 {
        for (number, part) in (0..).zip(pack_parts(blob)) {
            db.change("INSERT INTO blob_parts VALUES (?, ?, ?)", params![blob.id, number, part?])?;
        }
    }
    let sql = "INSERT OR IGNORE INTO blob_holders VALUES (?, ?, ?)";
    db.change(sql, params![run, holder.number(), blob.id]).map(drop)
}

pub(super) fn read(db: &Connection, id: &str, parts: Range<u32>) -> Result<Vec<u8>> {
    let sql =
        "SELECT data FROM blob_parts WHERE blob = ? AND number >= ? AND number < ? ORDER BY number";
    unpack_all(&db.all(sql, params![id, parts.start, parts.end], |row| row.get::<_, Vec<u8>>(0))?)
}
