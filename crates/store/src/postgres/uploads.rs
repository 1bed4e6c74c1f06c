//! Uploaded files.

use super::{
    PostgresStore,
    database::Lane,
    search::seconds,
    sql::{Params, name, number, params},
};
use crate::{Amount, Result, UploadRow, Uploads, packing::pack_parts};

impl PostgresStore {
    pub(super) async fn put_upload(&self, upload: UploadRow) -> Result<bool> {
        let UploadRow { id, owner, user, size, blob, content, created_at } = upload;
        let (sql, params) = match content {
            Some(content) => (
                "UPDATE runstream.uploads SET content = $2 WHERE id = $1 RETURNING id",
                params![name(&id), content.into_bytes()],
            ),
            None => (
                "WITH held AS (
                    INSERT INTO runstream.blobs SELECT $5 WHERE $5 IS NOT NULL
                    ON CONFLICT (id) DO UPDATE SET id = $5
                ) INSERT INTO runstream.uploads VALUES ($1, $2, $3, $4, $5, to_timestamp($6)) RETURNING id",
                params![
                    name(&id),
                    name(&owner),
                    user.as_deref().map(name),
                    number(size),
                    blob,
                    seconds(Some(created_at)),
                ],
            ),
        };
        Ok(self.db.first(sql, params).await?.is_some())
    }

    pub(super) async fn put_upload_parts(
        &self,
        id: &str,
        first: u32,
        content: &[u8],
    ) -> Result<()> {
        let sql = "INSERT INTO runstream.blob_parts SELECT blob, $2 + place - 1, data
            FROM (SELECT blob FROM runstream.uploads WHERE id = $1 FOR KEY SHARE) AS upload,
                unnest($3) WITH ORDINALITY AS part(data, place)
            ON CONFLICT DO NOTHING";
        let parts = pack_parts(content).collect::<Result<Vec<_>>>()?;
        self.db.all(sql, params![name(id), number(first), parts]).await.map(drop)
    }

    pub(super) async fn find_upload(&self, id: &str) -> Result<Option<UploadRow>> {
        let sql = "SELECT * FROM runstream.uploads WHERE id = $1";
        let Some(row) = self.db.first(sql, params![name(id)]).await? else { return Ok(None) };
        Ok(Some(UploadRow {
            id: id.into(),
            owner: row.name("owner")?,
            user: row.name_if_any("user_id")?,
            size: row.count("size")?,
            blob: row.get("blob")?,
            content: row.text("content")?,
            created_at: row.time("created_at")?,
        }))
    }

    pub(super) async fn total_uploads(&self, owner: &str, user: Option<&str>) -> Result<Amount> {
        let sql = "SELECT size FROM runstream.uploads
            WHERE owner = $1 AND (user_id = $2 OR $2 IS NULL AND user_id IS NULL)";
        self.amount(sql, params![name(owner), user.map(name)]).await
    }

    /// Adds up the `size` of the rows that a statement gives.
    pub(super) async fn amount(&self, sql: &str, params: Params) -> Result<Amount> {
        let sql = format!(
            "SELECT count(*), coalesce(sum(size), 0)::bigint AS bytes FROM ({sql}) AS sized"
        );
        let row = self.db.one(Lane::Requests, &sql, params).await?;
        Ok(Amount { count: row.count("count")?, bytes: row.count("bytes")? })
    }

    pub(super) async fn erase_upload(&self, which: Uploads) -> Result<bool> {
        let (condition, params) = match which {
            Uploads::One(id) => ("id = $1", params![name(&id)]),
            Uploads::OfUser(owner, user) => {
                ("owner = $1 AND user_id = $2", params![name(&owner), name(&user)])
            }
            Uploads::Before(time) => {
                ("created_at < to_timestamp($1)", params![seconds(Some(time))])
            }
        };
        let sql = format!(
            "WITH found AS (SELECT id FROM runstream.uploads WHERE {condition} LIMIT 1),
                erased AS (DELETE FROM runstream.uploads WHERE id IN (SELECT id FROM found))
             SELECT id FROM found"
        );
        Ok(self.db.first(&sql, params).await?.is_some())
    }
}
