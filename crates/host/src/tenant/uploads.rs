//! Taking uploads, and adding them to the messages that name them.

use std::{io::Seek, pin::pin};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use runstream_protocol::{Message, Role, Timestamp, api::FileInfo};
use runstream_store::{BLOB_PART_BYTES, Blob, StoreError, UploadRow, Uploads};
use sha2::{Digest, Sha256};
use tokio::{
    fs::File,
    io::{AsyncRead, AsyncReadExt, AsyncSeekExt, AsyncWriteExt},
};

use super::{
    Tenant,
    checks::{check_user, encode, invalid},
};
use crate::{
    HostError,
    commit::now,
    uploads::{Content, LIFETIME, PARTS_PER_STEP, WorkspaceFile, held},
};

const STAGED_FOR: std::time::Duration = std::time::Duration::from_secs(600);
const MAX_NAME_BYTES: usize = 255;
const MAX_PER_MESSAGE: usize = 20;
/// What the model is given of one message's files, together.
const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// What one user, or an owner's tokens that have none, may have uploaded at a time.
const MAX_UPLOADS: u64 = 1000;
const MAX_UPLOADED_BYTES: u64 = 1 << 30;

/// The uploads that a request names.
#[derive(Default)]
pub(super) struct Attached {
    pub(super) copies: Vec<WorkspaceFile>,
    pub(super) blobs: Vec<Blob>,
    /// How much of the blobs the run will read into memory.
    pub(super) size: u64,
}

fn spool_error(error: impl std::fmt::Display) -> HostError {
    HostError::Store(format!("An upload could not be written to the server's disk: {error}."))
}

/// The last part of a path, as a name that any file system and a shell's quotes can take.
fn file_name(name: &str) -> String {
    let last = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let plain = |c: char| if c.is_alphanumeric() || "._- ".contains(c) { c } else { '_' };
    let plain: String = last.trim_start_matches(['.', '-', ' ']).chars().map(plain).collect();
    if plain.is_empty() { "file".into() } else { plain }
}

impl Tenant {
    /// Stores a file, which a message can then [name](crate::NewRun::files) for 24 hours. Images, PDFs
    /// and short texts are told by their content and go to the model. Any other file is put in the
    /// workspace of the run that is sent it.
    pub async fn upload<E: Into<HostError>>(
        &self,
        name: &str,
        body: impl Stream<Item = Result<Bytes, E>> + Send,
    ) -> Result<FileInfo, HostError> {
        if name.trim().is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(invalid(format!("A file's `name` has 1 to {MAX_NAME_BYTES} bytes.")));
        }
        self.user().map_or(Ok(()), check_user)?;
        self.check_uploaded(0).await?;
        let (spool, size, hash) = self.spool(body).await.map_err(|it| self.view.show_error(it))?;
        let _permit = self.host.0.storing_uploads.acquire().await;
        self.check_uploaded(size).await?;

        let id = new_file_id();
        let copy =
            WorkspaceFile { path: format!("uploads/{id}/{}", file_name(name)), blob: hash, size };
        let (label, blobs, mut spool) =
            (name.to_owned(), self.view.source.blobs.clone(), spool.into_std().await);
        let describe = move || {
            spool.rewind().map_err(spool_error)?;
            let (part, is_copied) =
                runstream_tools::describe_upload(&label, size, &copy.path, &spool);
            let content = Content { part, copy: is_copied.then_some(copy) };
            Ok::<_, HostError>((
                blobs.extract(encode(&content)?),
                content.copy,
                File::from_std(spool),
            ))
        };
        let (mut content, copy, mut spool) =
            tokio::task::spawn_blocking(describe).await.map_err(spool_error)??;

        // A preview is too short to be a blob, so there is at most one.
        let in_part = content.blobs.pop();
        let blob = copy.as_ref().map(|copy| &copy.blob).or(in_part.as_ref().map(|blob| &blob.id));
        let mut row = UploadRow {
            id: id.clone(),
            owner: self.owner().into(),
            user: self.user().map(String::from),
            size,
            blob: blob.cloned(),
            content: None,
            created_at: now(),
        };
        self.wrote(self.store().write_upload(row.clone()).await)?;
        match (&copy, in_part) {
            (Some(_), _) => {
                spool.rewind().await.map_err(spool_error)?;
                self.store_parts(&id, spool).await?;
            }
            (None, Some(blob)) => self.store_parts(&id, &blob.content[..]).await?,
            (None, None) => {}
        }
        row.content = Some(content.value);
        if !self.wrote(self.store().write_upload(row.clone()).await)? {
            return Err(HostError::UnknownFile(id));
        }
        Ok(FileInfo::new(
            id,
            name.into(),
            size,
            row.user,
            copy.map(|copy| copy.path),
            expiry(row.created_at),
        ))
    }

    /// Erases an upload. A run that has been sent it keeps what it was given.
    pub async fn delete_file(&self, id: &str) -> Result<(), HostError> {
        self.upload_row(id).await?;
        while self.wrote(self.store().erase_uploads(Uploads::One(id.into())).await)? {}
        self.store().scrub().await.ok();
        Ok(())
    }

    /// Adds these uploads of `user`'s, or of the owner's own, to the last user message.
    pub(super) async fn attach(
        &self,
        ids: &[String],
        user: Option<&str>,
        input: &mut Vec<Message>,
    ) -> Result<Attached, HostError> {
        if ids.len() > MAX_PER_MESSAGE {
            return Err(invalid(format!("`files` can name at most {MAX_PER_MESSAGE} uploads.")));
        }
        let (mut attached, mut parts) = (Attached::default(), Vec::new());
        for id in ids {
            let row = self.upload_row(id).await?;
            let is_usable = row.user.as_deref() == user || row.user.is_none() && !self.view.redacts;
            let json = row
                .content
                .filter(|_| is_usable)
                .ok_or_else(|| HostError::UnknownFile(id.clone()))?;
            let content: Content =
                self.checked(serde_json::from_str(&json).map_err(StoreError::from))?;
            attached.size += (self.expanded_size(json.as_bytes()) - json.len()) as u64;
            attached.blobs.extend(row.blob.map(held));
            attached.copies.extend(content.copy);
            parts.push(content.part);
        }
        if attached.size > MAX_MESSAGE_BYTES as u64 {
            let why = "The images and PDFs of one message can be 24 MiB together. Send fewer.";
            return Err(HostError::TooLarge(why.into()));
        }
        match input.last_mut().filter(|last| last.role == Role::User) {
            Some(last) => last.parts.extend(parts),
            None => input.extend((!parts.is_empty()).then(|| Message::new(Role::User, parts))),
        }
        Ok(attached)
    }

    /// Writes a request's large blobs to the store a step at a time, since one write of them all would
    /// hold up every commit. Each is held by an upload, whose id this gives for [`Tenant::unstage`].
    pub(super) async fn stage(
        &self,
        blobs: &mut [Blob],
        user: Option<&str>,
    ) -> Result<Vec<String>, HostError> {
        let mut staged = Vec::new();
        let step = PARTS_PER_STEP as usize * BLOB_PART_BYTES;
        for blob in blobs.iter_mut().filter(|blob| blob.content.len() > 2 * step) {
            // If this process dies, it soon expires.
            let expires = now().unix_millis() + STAGED_FOR.as_millis() as i64;
            let mut row = UploadRow {
                id: new_file_id(),
                owner: self.owner().into(),
                user: user.map(String::from),
                size: 0,
                blob: Some(blob.id.clone()),
                content: None,
                created_at: Timestamp::from_unix_millis(expires - LIFETIME.as_millis() as i64),
            };
            staged.push(row.id.clone());
            self.wrote(self.store().write_upload(row.clone()).await)?;
            self.store_parts(&row.id, &std::mem::take(&mut blob.content)[..]).await?;
            row.content = Some(String::new());
            self.wrote(self.store().write_upload(row).await)?;
        }
        Ok(staged)
    }

    /// What a run now holds stays. The rest is erased.
    pub(super) async fn unstage(&self, staged: Vec<String>) {
        for id in staged {
            while self.store().erase_uploads(Uploads::One(id.clone())).await == Ok(true) {}
        }
    }

    /// False for a token with no user, which reaches only the uploads that have none.
    fn is_whole_owner(&self) -> bool {
        self.user().is_none() && !self.view.redacts
    }

    async fn upload_row(&self, id: &str) -> Result<UploadRow, HostError> {
        let is_reached = |row: &UploadRow| {
            row.owner == self.owner()
                && (self.is_whole_owner() || row.user.as_deref() == self.user())
                && expiry(row.created_at) > now()
        };
        let row = self.checked(self.store().upload(id).await)?;
        row.filter(is_reached).ok_or_else(|| HostError::UnknownFile(id.into()))
    }

    async fn check_uploaded(&self, size: u64) -> Result<(), HostError> {
        if self.is_whole_owner() {
            return Ok(());
        }
        let stored = self.checked(self.store().uploaded(self.owner(), self.user()).await)?;
        if stored.count < MAX_UPLOADS
            && (stored.count == 0 || stored.bytes + size <= MAX_UPLOADED_BYTES)
        {
            return Ok(());
        }
        let why = format!(
            "A user can have {MAX_UPLOADS} uploads at a time, of 1 GiB in all. Delete some, or wait until they expire."
        );
        Err(HostError::QuotaExceeded(why, None))
    }

    /// Writes the body to a file with no name. A blob is known by its hash, so none of it can be stored
    /// until all of it has come.
    async fn spool<E: Into<HostError>>(
        &self,
        body: impl Stream<Item = Result<Bytes, E>>,
    ) -> Result<(File, u64, String), HostError> {
        let mut file = self.host.services().workspaces.spool().await.map_err(spool_error)?;
        let (mut body, mut size, mut hash) =
            (pin!(body.map(|it| it.map_err(Into::into))), 0, Sha256::new());
        while let Some(bytes) = body.next().await.transpose()? {
            size += bytes.len() as u64;
            if size > self.host.max_file_bytes() {
                let limit = self.host.max_file_bytes();
                return Err(HostError::TooLarge(format!("A file can have at most {limit} bytes.")));
            }
            hash.update(&bytes);
            file.write_all(&bytes).await.map_err(spool_error)?;
        }
        file.flush().await.map_err(spool_error)?;
        Ok((file, size, hex::encode(hash.finalize())))
    }

    async fn store_parts(
        &self,
        id: &str,
        mut source: impl AsyncRead + Unpin,
    ) -> Result<(), HostError> {
        for first in (0..).step_by(PARTS_PER_STEP as usize) {
            let (mut bytes, step) =
                (Vec::new(), u64::from(PARTS_PER_STEP) * BLOB_PART_BYTES as u64);
            let read = (&mut source).take(step).read_to_end(&mut bytes).await;
            if read.map_err(spool_error)? == 0 {
                break;
            }
            self.wrote(self.store().write_upload_parts(id, first, bytes.into()).await)?;
        }
        Ok(())
    }
}

fn new_file_id() -> String {
    runstream_agent::new_run_id().as_str().replacen("run", "file", 1)
}

fn expiry(created_at: Timestamp) -> Timestamp {
    Timestamp::from_unix_millis(created_at.unix_millis() + LIFETIME.as_millis() as i64)
}
