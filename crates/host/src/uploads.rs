//! What an upload gives a run: a part of a message, and for a file that the model cannot be given
//! whole, a copy in the run's workspace.

use std::{path::PathBuf, time::Duration};

use runstream_protocol::Part;
use runstream_store::{BLOB_PART_BYTES, Blob, Refusal, Store, StoreError};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use crate::backoff::retry_briefly;

/// For how long a message can name an upload.
pub(crate) const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// How much of a file one write or read of the store carries.
pub(crate) const PARTS_PER_STEP: u32 = 8;

/// An upload's `content`, in the form in which it is stored.
#[derive(Serialize, Deserialize)]
pub(crate) struct Content {
    /// It may refer to the upload's blob.
    pub(crate) part: Part,
    pub(crate) copy: Option<WorkspaceFile>,
}

/// A file that is put in a run's workspace before the run begins.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WorkspaceFile {
    pub(crate) path: String,
    /// Holds its bytes as they are.
    pub(crate) blob: String,
    pub(crate) size: u64,
}

/// Gives a blob that is stored another holder.
pub(crate) fn held(id: String) -> Blob {
    Blob { id, content: Default::default() }
}

impl WorkspaceFile {
    /// The file is on disk when this returns, since the request that holds its blob is then erased.
    pub(crate) async fn copy_to(
        &self,
        workspace: PathBuf,
        store: &dyn Store,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let path = self.path.clone();
        let create = move || runstream_tools::create_in_workspace(&workspace, &path);
        let mut file = tokio::fs::File::from_std(tokio::task::spawn_blocking(create).await??);
        let (parts, mut written) = (self.size.div_ceil(BLOB_PART_BYTES as u64) as u32, 0);
        for first in (0..parts).step_by(PARTS_PER_STEP as usize) {
            let bytes =
                retry_briefly(|| store.blob(&self.blob, first..first + PARTS_PER_STEP)).await?;
            file.write_all(&bytes).await?;
            written += bytes.len() as u64;
        }
        if written != self.size {
            return Err(StoreError::from(Refusal::UnknownBlob).into());
        }
        Ok(file.sync_all().await?)
    }
}
