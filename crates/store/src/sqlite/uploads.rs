//! Uploaded files.

use rusqlite::{Connection, params};

use super::{
    blobs,
    runs::{count, time},
    search::micros,
    sql::Sql,
    writer::Change,
};
use crate::{Amount, Result, UploadRow, Uploads};

/// Commits wait meanwhile, so a large file is erased in several steps.
const PARTS_PER_STEP: u32 = 16;

pub(super) fn write(db: &Connection, upload: &UploadRow) -> Result<bool> {
    let UploadRow { id, owner, user, size, blob, content, created_at } = upload;
    let changed = match content {
        Some(content) => {
            let sql = "UPDATE uploads SET content = ? WHERE id = ? AND created_at > 0";
            db.change(sql, [content, id])?
        }
        None => db.change(
            "INSERT INTO uploads VALUES (?, ?, ?, ?, ?, ?, NULL)",
            params![id, owner, user, *size as i64, blob, micros(Some(*created_at), 0)],
        )?,
    };
    Ok(changed > 0)
}

pub(super) fn write_parts(
    db: &Connection,
    id: &str,
    first: u32,
    parts: Vec<Vec<u8>>,
) -> Result<()> {
    let blob =
        db.first("SELECT blob FROM uploads WHERE id = ?", [id], |row| row.get::<_, String>(0))?;
    blob.map_or(Ok(()), |blob| blobs::put_parts(db, &blob, first, parts.into_iter().map(Ok)))
}

pub(super) fn one(db: &Connection, id: &str) -> Result<Option<UploadRow>> {
    db.first("SELECT * FROM uploads WHERE id = ?", [id], |row| {
        Ok(UploadRow {
            id: id.into(),
            owner: row.get("owner")?,
            user: row.get("user_id")?,
            size: count(row, "size")?,
            blob: row.get("blob")?,
            content: row.get("content")?,
            created_at: time(row.get("created_at")?),
        })
    })
}

pub(super) fn total(db: &Connection, owner: &str, user: Option<&str>) -> Result<Amount> {
    amount(db, "SELECT size FROM uploads WHERE owner = ? AND user_id IS ?", params![owner, user])
}

/// Adds up the `size` of the rows that a statement gives.
pub(super) fn amount(db: &Connection, sql: &str, params: impl rusqlite::Params) -> Result<Amount> {
    let sql = format!("SELECT count(*) AS count, coalesce(sum(size), 0) AS bytes FROM ({sql})");
    let read = |row: &rusqlite::Row<'_>| {
        Ok(Amount { count: count(row, "count")?, bytes: count(row, "bytes")? })
    };
    Ok(db.first(&sql, params, read)?.unwrap_or_default())
}

/// The id and the blob of one of them.
fn any_of(db: &Connection, which: &Uploads) -> Result<Option<(String, Option<String>)>> {
    let find = |rest: &str, params: &[&dyn rusqlite::ToSql]| {
        db.first(&format!("SELECT id, blob FROM uploads WHERE {rest}"), params, |row| {
            row.try_into()
        })
    };
    match which {
        Uploads::One(id) => find("id = ?", params![id]),
        Uploads::OfUser(owner, user) => find("owner = ? AND user_id = ?", params![owner, user]),
        Uploads::Before(time) => find("created_at < ?", params![micros(Some(*time), 0)]),
    }
}

impl Change<'_> {
    /// An upload that is partly erased has no content and is as old as can be, so nothing can use or
    /// finish it, and the next expiry completes the work.
    pub(super) fn erase_upload(&mut self, which: &Uploads) -> Result<bool> {
        let Some((id, blob)) = any_of(self.db, which)? else { return Ok(false) };
        let erased = self.db.change(
            "DELETE FROM blob_parts WHERE rowid IN (SELECT rowid FROM blob_parts WHERE blob = ?1 LIMIT ?3)
                AND NOT EXISTS (SELECT 1 FROM blob_holders WHERE blob = ?1)
                AND NOT EXISTS (SELECT 1 FROM uploads WHERE blob = ?1 AND id != ?2)",
            params![blob, id, PARTS_PER_STEP],
        )?;
        let sql = match erased < PARTS_PER_STEP as usize {
            true => "DELETE FROM uploads WHERE id = ?",
            false => "UPDATE uploads SET content = NULL, created_at = 0 WHERE id = ?",
        };
        self.has_erased = true;
        self.db.change(sql, [id]).map(|_| true)
    }
}
