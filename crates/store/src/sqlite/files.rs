//! Noticing that the files were deleted or replaced. SQLite would go on writing to the ones it has
//! open, which nobody can open again.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{open, sql::now_micros, writer::Writer};
use crate::{Notice, Result, StoreError};

const LOST: &str = "The store's file was deleted, moved or replaced while it was in use.";

/// The files that were opened. The open ones keep their numbers from being used again.
pub(super) struct OpenFiles {
    path: PathBuf,
    log: PathBuf,
    identities: [Option<(u64, u64)>; 2],
}

#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

/// Elsewhere a file that is open cannot be replaced.
#[cfg(not(unix))]
fn identity(path: &Path) -> Option<(u64, u64)> {
    path.exists().then_some((0, 0))
}

impl OpenFiles {
    pub(super) fn new(path: &Path) -> Self {
        let log = open::beside(path, "-wal");
        Self { identities: [identity(path), identity(&log)], path: path.into(), log }
    }

    /// The file's path, if it still leads to the store.
    pub(super) fn path(&self) -> Result<&Path> {
        match [identity(&self.path), identity(&self.log)] == self.identities {
            true => Ok(&self.path),
            false => Err(StoreError::Failed(LOST.into())),
        }
    }
}

impl Writer {
    /// Comes before a write. The first to find the files gone saves all that was written until then.
    pub(super) fn check_files(&mut self) -> Result<()> {
        if self.files.path().is_ok() {
            self.loss = None;
        } else if self.loss.is_none() {
            let rescue = match self.rescue() {
                Ok(name) => format!(
                    "What it held is saved in its folder as `{name}`. Stop the process, give that \
                     file the store's name, and start again."
                ),
                Err(why) => format!("What it held could not be saved: {why}"),
            };
            self.loss = Some(StoreError::Failed(format!("{LOST} {rescue}")));
            // A log left beside another file would be taken for that file's.
            self.scrub(open::BUSY_TIMEOUT).ok();
            // An idle host so learns of it, from its next claim.
            self.announce(None, Notice::Claimable);
        }
        self.loss.clone().map_or(Ok(()), Err)
    }

    /// Gives the copy's name.
    fn rescue(&self) -> Result<String, Box<dyn std::error::Error>> {
        let copy = open::beside(&self.files.path, &format!(".rescued-{}", now_micros()));
        open::write_copy(&self.db, &copy)?;
        Ok(copy.file_name().unwrap_or_default().to_string_lossy().into_owned())
    }
}
