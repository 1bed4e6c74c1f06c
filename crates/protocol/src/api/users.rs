//! What is kept for an owner's users, beside their runs and sessions.

use derive_new::new;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// A secret of a user's. Its value is never given back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SecretInfo {
    /// Its name.
    pub name: String,
    /// When it was last set.
    pub updated_at: Timestamp,
}

/// An uploaded file, which a message can name in its `files`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct FileInfo {
    /// Names the upload.
    pub id: String,
    /// The file's name.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
    /// The user whose it is.
    pub user: Option<String>,
    /// Where a run that is sent it finds it in its workspace. Null if the model is given it whole.
    pub path: Option<String>,
    /// Until when a message can name it. A run that has been sent it keeps it after that.
    pub expires_at: Timestamp,
}
