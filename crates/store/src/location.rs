//! Telling a file's path from a database's URL.

use std::{ffi::OsStr, fmt, path::Path, sync::Arc};

use crate::{Result, Store, StoreError};

/// Where a store is. It is shown without its password.
#[derive(Clone, Copy)]
pub enum Location<'a> {
    /// An SQLite file.
    File(&'a Path),
    /// A PostgreSQL database, by its URL.
    Postgres(&'a str),
}

/// Opens the store at the path of an SQLite file, or at a `postgres://` URL.
pub async fn open_store(location: impl AsRef<OsStr>) -> Result<Arc<dyn Store>, StoreError> {
    Location::new(location.as_ref())?.open().await
}

impl<'a> Location<'a> {
    /// Refuses a URL that cannot be used, and what may be a mistyped one. No error quotes it.
    pub fn new(text: &'a OsStr) -> Result<Self> {
        let is_ours =
            |url: &&str| url.starts_with("postgres://") || url.starts_with("postgresql://");
        if let Some(url) = text.to_str().filter(is_ours) {
            #[cfg(feature = "postgres")]
            crate::postgres::Settings::parse(url)?;
            return Ok(Self::Postgres(url));
        }
        let lower = text.to_string_lossy().to_ascii_lowercase();
        let signs =
            ["://", "postgres:", "postgresql:", "postgres//", "postgresql//", "password=", "host="];
        let has_login = lower.rsplit_once('@').is_some_and(|(login, _)| login.contains(':'));
        if has_login || signs.iter().any(|sign| lower.contains(sign)) {
            let why = "The store must be the path of an SQLite file, or a URL that begins with \
                `postgres://`.";
            return Err(StoreError::Failed(why.into()));
        }
        Ok(Self::File(text.as_ref()))
    }

    /// Whether it is a URL with a password in it.
    pub fn has_password(self) -> bool {
        let Self::Postgres(url) = self else { return false };
        let user = url.rsplit_once('@').map_or("", |(start, _)| start);
        user.matches(':').count() > 1 || url.contains("password=")
    }

    /// Opens the store, or makes it.
    pub async fn open(self) -> Result<Arc<dyn Store>> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::File(path) => Ok(Arc::new(crate::SqliteStore::open(path)?)),
            #[cfg(not(feature = "sqlite"))]
            Self::File(_) => Err(StoreError::Failed("A file needs the feature `sqlite`.".into())),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => Ok(Arc::new(crate::PostgresStore::connect(url).await?)),
            #[cfg(not(feature = "postgres"))]
            Self::Postgres(_) => {
                Err(StoreError::Failed("A URL needs the feature `postgres`.".into()))
            }
        }
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Postgres(url) => {
                let rest = url.split_once("://").map_or("", |(_, rest)| rest);
                let place = rest.split('?').next().and_then(|it| it.rsplit('@').next());
                write!(f, "postgres://{}", place.unwrap_or_default())
            }
        }
    }
}
