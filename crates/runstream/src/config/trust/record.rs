//! The private file in the user's state folder that says which folders are trusted, and with what.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use serde::{Deserialize, Serialize};

use super::grants::Grant;
use crate::config::ConfigError;

/// How many grants a folder keeps, the latest ones, so that switching branches asks only once.
const MAX_GRANTS: usize = 1_000;

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Record {
    folders: BTreeMap<String, Trust>,
    /// The account that owns the record.
    #[serde(skip)]
    account: u32,
}

/// What one folder is trusted with.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Trust {
    /// The lines of each grant.
    grants: Vec<Vec<String>>,
    /// Set if any version of the file is trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    always: Option<Identity>,
    #[serde(skip)]
    account: u32,
}

/// Tells a folder from a later one of the same name.
#[derive(PartialEq, Deserialize, Serialize)]
struct Identity {
    inode: u64,
    /// In nanoseconds since 1970, where the file system keeps it.
    created: Option<u64>,
}

impl Identity {
    fn of(folder: &Path) -> Option<Self> {
        let metadata = folder.metadata().ok()?;
        let age = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let created = age.and_then(|age| age.as_nanos().try_into().ok());
        Some(Self { inode: metadata.ino(), created })
    }
}

impl Trust {
    pub(super) fn covers(&self, grant: &Grant) -> bool {
        self.grants.contains(&grant.lines)
    }

    /// In a folder that others can write to, such as /tmp, a file of theirs is no version of ours.
    pub(super) fn covers_any_version_of(&self, file: &Path) -> bool {
        self.always.is_some()
            && self.always == file.parent().and_then(Identity::of)
            && file.symlink_metadata().is_ok_and(|it| it.uid() == self.account)
    }

    pub(super) fn add(&mut self, grants: &[Grant]) {
        self.grants.retain(|old| grants.iter().all(|new| new.lines != *old));
        self.grants.drain(..self.grants.len().saturating_sub(MAX_GRANTS));
        self.grants.extend(grants.iter().map(|grant| grant.lines.clone()));
    }

    pub(super) fn cover_any_version(&mut self, folder: &Path) {
        self.always = Identity::of(folder);
    }
}

/// A relative path would lead into the very folder that is being judged.
fn location() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let usual = std::env::home_dir().map(|home| home.join(".local/state"));
    let state = named.into_iter().chain(usual).find(|path| path.is_absolute())?;
    Some(state.join("runstream/trust.json"))
}

/// No two paths have one name, even if they are not UTF-8.
fn name(folder: &Path) -> String {
    folder.to_str().map_or_else(|| format!("{folder:?}"), String::from)
}

impl Record {
    pub(super) fn of(mut self, folder: &Path) -> Option<Trust> {
        let trust = self.folders.remove(&name(folder))?;
        Some(Trust { account: self.account, ..trust })
    }

    pub(super) fn entry(&mut self, folder: &Path) -> &mut Trust {
        self.folders.entry(name(folder)).or_default()
    }

    pub(super) fn remove(&mut self, folder: &Path) {
        self.folders.remove(&name(folder));
    }

    pub(super) fn read() -> Result<Self, ConfigError> {
        let Some(path) = location() else { return Ok(Self::default()) };
        Self::read_at(&path).map_err(|why| {
            ConfigError::new(format!(
                "Cannot use the record of trusted folders, {}: {why}. Delete it, and run \
                 `runstream trust` again.",
                path.display()
            ))
        })
    }

    fn read_at(path: &Path) -> io::Result<Self> {
        let mut file = match File::open(path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Self::default());
            }
            file => file?,
        };
        let (metadata, mut bytes) = (file.metadata()?, Vec::new());
        if metadata.mode() & 0o022 != 0 {
            return Err(io::Error::other("other accounts can write to it"));
        }
        file.read_to_end(&mut bytes)?;
        Ok(Self { account: metadata.uid(), ..serde_json::from_slice(&bytes)? })
    }

    /// Changes are made one at a time, and a reader sees each whole or not at all.
    pub(super) fn change(edit: impl FnOnce(&mut Self)) -> Result<(), ConfigError> {
        let path = location().ok_or_else(|| {
            ConfigError::new("Trust cannot be recorded. Set HOME or XDG_STATE_HOME to a full path.")
        })?;
        let failed = |why: io::Error| {
            ConfigError::new(format!(
                "Trust cannot be recorded in {}: {why}. Set XDG_STATE_HOME to a folder that you \
                 can write to, or name the file with --config.",
                path.display()
            ))
        };
        let create = |path: &Path| {
            OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
        };
        let lock = || {
            let folder = path.parent().unwrap_or(&path);
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let lock = create(&path.with_extension("lock"))?;
            lock.lock().map(|()| lock)
        };
        let _lock = lock().map_err(failed)?;
        let mut record = Self::read()?;
        edit(&mut record);
        let write = || {
            let draft = path.with_extension("new");
            let mut file = create(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(&record)?)?;
            file.sync_all()?;
            fs::rename(draft, &path)
        };
        write().map_err(failed)
    }
}
