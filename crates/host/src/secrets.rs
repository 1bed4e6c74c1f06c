//! Users' secrets, which the store holds only in encrypted form.
//!
//! A stored value is a nonce and then the secret under AES-256-GCM-SIV. Its owner, user and name are
//! authenticated with it, so a row that is copied to another user cannot be read.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use parking_lot::RwLock;
use runstream_agent::Secrets;
use runstream_store::{SecretId, SecretRow, SecretWrite, Store, StoreError};
use serde_json::json;

use crate::HostError;

/// The variables that hold the key which encrypts secrets, and an earlier one which only decrypts.
pub const SECRETS_KEY_VARIABLES: [&str; 2] = ["RUNSTREAM_SECRETS_KEY", "RUNSTREAM_SECRETS_OLD_KEY"];

type Key = [u8; 32];

pub(crate) struct Keyring {
    /// The first encrypts, and any may decrypt.
    keys: RwLock<Vec<Key>>,
    /// Where a key is made if there is none when the first secret comes.
    file: Option<PathBuf>,
}

pub(crate) fn key_file(store: &Path) -> PathBuf {
    store.with_added_extension("key")
}

fn parse_key(text: &str, source: impl std::fmt::Display) -> Result<Key, HostError> {
    let bytes = hex::decode(text.trim_start_matches('\u{feff}').trim()).ok();
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or_else(|| {
        HostError::Invalid(format!(
            "{source} must hold 64 hex digits. `openssl rand -hex 32` makes a key."
        ))
    })
}

fn keys_in_environment() -> Result<Vec<Key>, HostError> {
    let [current, old] = SECRETS_KEY_VARIABLES;
    if env::var_os(current).is_none() && env::var_os(old).is_some() {
        return Err(HostError::Invalid(format!("{old} is set, so set {current} too.")));
    }
    let read = |name| Some(parse_key(&env::var_os(name)?.to_string_lossy(), name));
    SECRETS_KEY_VARIABLES.into_iter().filter_map(read).collect()
}

fn file_error(path: &Path, error: &io::Error) -> HostError {
    HostError::Store(format!("The key file {} cannot be used: {error}.", path.display()))
}

fn label(id: &SecretId) -> Aad<String> {
    Aad::from(json!([id.owner, id.user, id.name]).to_string())
}

impl Keyring {
    /// Has the keys that are given, or else those of the environment, and last that of the key file.
    pub(crate) fn open(given: Option<Vec<Key>>, store: Option<&Path>) -> Result<Self, HostError> {
        let (mut keys, file) = (given.map_or_else(keys_in_environment, Ok)?, store.map(key_file));
        if let Some(path) = &file {
            match fs::read_to_string(path) {
                Ok(text) => keys.push(parse_key(&text, path.display())?),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(file_error(path, &error)),
            }
        }
        Ok(Self { keys: RwLock::new(keys), file })
    }

    pub(crate) fn seal(&self, id: &SecretId, value: &str) -> Result<Vec<u8>, HostError> {
        let (key, mut sealed) = (self.current_key()?, value.as_bytes().to_vec());
        let nonce = RandomizedNonceKey::new(&AES_256_GCM_SIV, &key)
            .and_then(|key| key.seal_in_place_append_tag(label(id), &mut sealed))
            .map_err(|_| HostError::Store("The secret could not be encrypted.".into()))?;
        Ok([nonce.as_ref().as_slice(), &sealed].concat())
    }

    /// The value, and the place of the key that opened it.
    pub(crate) fn unseal(&self, row: &SecretRow) -> Option<(String, usize)> {
        let (nonce, sealed) = row.sealed.split_first_chunk::<NONCE_LEN>()?;
        self.keys.read().iter().enumerate().find_map(|(place, key)| {
            let (key, mut sealed) =
                (RandomizedNonceKey::new(&AES_256_GCM_SIV, key).ok()?, sealed.to_vec());
            let value = key.open_in_place(Nonce::from(nonce), label(&row.id), &mut sealed).ok()?;
            Some((String::from_utf8(value.to_vec()).ok()?, place))
        })
    }

    /// All of a user's secrets, for a run.
    pub(crate) async fn secrets_of(
        &self,
        store: &dyn Store,
        owner: &str,
        user: &str,
    ) -> Result<Secrets, StoreError> {
        let add = |secrets: Secrets, row: SecretRow| match self.unseal(&row) {
            Some((value, _)) => secrets.with(row.id.name, value),
            None => secrets.with_unreadable(
                row.id.name,
                "It was encrypted with a key that this server does not have. Set it again, or give \
                 that key in RUNSTREAM_SECRETS_OLD_KEY.",
            ),
        };
        let rows = store.secrets(owner, user).await?;
        Ok(rows.into_iter().fold(Secrets::of(json!([owner, user]).to_string()), add))
    }

    /// Encrypts with the current key all that an earlier one has, and says how many secrets that was and
    /// how many no key opens. With no earlier key it only tries the first few, and gives `None`.
    pub(crate) async fn reseal_all(
        &self,
        store: &dyn Store,
    ) -> Result<Option<(u64, u64)>, HostError> {
        if self.keys.read().len() < 2 {
            let first = store.secrets_after(SecretId::default()).await?;
            if first.iter().any(|row| self.unseal(row).is_none()) {
                tracing::warn!(
                    "Some users' secrets were encrypted with a key that this server does not have, so \
                     the runs that need them will fail. Give that key in RUNSTREAM_SECRETS_OLD_KEY."
                );
            }
            return Ok(None);
        }
        let (mut last, mut resealed, mut unreadable) = (SecretId::default(), 0, 0);
        loop {
            let rows = store.secrets_after(last).await?;
            let Some(row) = rows.last() else { return Ok(Some((resealed, unreadable))) };
            last = row.id.clone();
            for row in rows {
                match self.unseal(&row) {
                    Some((_, 0)) => {}
                    Some((value, _)) => {
                        let write = SecretWrite::Reseal(row.sealed, self.seal(&row.id, &value)?);
                        resealed += u64::from(store.write_secret(row.id, write).await?);
                    }
                    None => unreadable += 1,
                }
            }
        }
    }

    fn current_key(&self) -> Result<Key, HostError> {
        let mut keys = self.keys.write();
        if keys.is_empty() {
            let Some(path) = &self.file else {
                return Err(HostError::Invalid(
                    "Secrets need a key. Start every node with the same RUNSTREAM_SECRETS_KEY, which \
                     `openssl rand -hex 32` makes."
                        .into(),
                ));
            };
            keys.push(make_key_file(path).map_err(|error| file_error(path, &error))?);
        }
        Ok(keys[0])
    }
}

/// The file is private, and on disk before any secret depends on it.
fn make_key_file(path: &Path) -> io::Result<Key> {
    let (mut key, folder) = ([0; 32], path.parent().unwrap_or(Path::new(".")));
    aws_lc_rs::rand::fill(&mut key).map_err(|_| io::Error::other("there are no random numbers"))?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", hex::encode(key))?;
    file.persist_noclobber(path)?.sync_all()?;
    #[cfg(unix)]
    fs::File::open(folder)?.sync_all()?;
    Ok(key)
}
