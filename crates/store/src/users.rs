//! The rows that are kept for an owner's users, beside their runs and sessions.

use runstream_protocol::Timestamp;

/// A user who has been given a token, or counted against a quota.
#[derive(Clone, Debug, PartialEq)]
pub struct UserRow {
    /// When the row was made. A user who is erased and comes back has another.
    pub created_at: Timestamp,
    /// Rises with each [`UserWrite`](crate::UserWrite).
    pub version: u64,
    /// When the current window of its quota began.
    pub window: Option<Timestamp>,
    /// The runs that it has started in that window.
    pub runs: u64,
    /// The tokens that it has used in that window.
    pub tokens: u64,
    /// What those have cost, in US dollars.
    pub cost_usd: f64,
    /// Some of them had no known price.
    pub is_unpriced: bool,
    /// Its runs that are queued or running, and have not been cancelled.
    pub running: u64,
}

/// Names one secret.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SecretId {
    /// Whose user it is.
    pub owner: String,
    /// Whose secret it is.
    pub user: String,
    /// Its name.
    pub name: String,
}

/// A secret, which the host has encrypted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretRow {
    /// Which it is.
    pub id: SecretId,
    /// Its value.
    pub sealed: Vec<u8>,
    /// When its value was last set.
    pub updated_at: Timestamp,
}

/// A change to one secret.
#[derive(Clone, Debug)]
pub enum SecretWrite {
    /// Gives it this value.
    Set(Vec<u8>),
    /// Puts the second in place of the first, if it still has that. Its time stays as it is.
    Reseal(Vec<u8>, Vec<u8>),
    /// Erases it.
    Erase,
}

/// An uploaded file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UploadRow {
    /// Names it in the whole store.
    pub id: String,
    /// Whose it is.
    pub owner: String,
    /// Which of the owner's users it belongs to.
    pub user: Option<String>,
    /// Its size in bytes.
    pub size: u64,
    /// The blob that it holds.
    pub blob: Option<String>,
    /// What it gives a run, in the host's own encoding. It is `None` until the blob is whole.
    pub content: Option<String>,
    /// When it began.
    pub created_at: Timestamp,
}

/// Which uploads to erase.
#[derive(Clone, Debug)]
pub enum Uploads {
    /// The one with this id.
    One(String),
    /// Those of this owner's user.
    OfUser(String, String),
    /// Those that began before this time.
    Before(Timestamp),
}

/// A number of things, and their size together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// How many.
    pub count: u64,
    /// How large.
    pub bytes: u64,
}
