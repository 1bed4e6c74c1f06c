//! From a path that a model wrote to a file under the root.
//!
//! Paths are resolved with ordinary system calls, so that rules and messages can name the real
//! file. They are then opened through the root's handle, which refuses to leave the root even if
//! a link has changed in between.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt as _,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions, OpenOptionsExt as _},
};
use runstream_agent::Subject;
use rustix::fs::OFlags;
use tempfile::TempPath;

use crate::{
    paths::{resolve, tidy},
    protection::Protection,
};

/// Opening a FIFO or a terminal with these neither waits nor has an effect.
const NEVER_WAIT: i32 = OFlags::NONBLOCK.union(OFlags::NOCTTY).bits().cast_signed();
const RUNS_LATER: &str =
    "Other programs run what this file says, outside the sandbox, so each change to it asks.";
const HOLDS_KEYS: &str = "This file may hold keys. If it does not, list it in `secret_files` \
                          with a `!` before its name.";

/// Clones share what was made readable.
#[derive(Clone, Debug)]
pub(crate) struct Root {
    /// Absolute, with no links.
    pub(crate) path: PathBuf,
    pub(super) dir: Arc<Dir>,
    pub(crate) protection: Protection,
    /// No run gets a private workspace in its place.
    pub(crate) is_shared: bool,
    /// For a private workspace, the root that lies under it.
    pub(crate) common: Option<Arc<Root>>,
    outside: Arc<Mutex<Outside>>,
}

/// What may be read beside the root.
#[derive(Debug, Default)]
struct Outside {
    /// From the real path to the one that was given.
    readable: HashMap<PathBuf, PathBuf>,
    /// Those of them that hold what someone attached.
    attached: HashSet<PathBuf>,
    temporary: Vec<TempPath>,
}

impl Root {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let path = fs::canonicalize(path)?;
        let dir = Arc::new(Dir::open_ambient_dir(&path, ambient_authority())?);
        Ok(Self {
            protection: Protection::new(&path),
            path,
            dir,
            is_shared: false,
            common: None,
            outside: Arc::default(),
        })
    }

    /// Makes a configured path absolute.
    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.path.join(path),
        }
    }

    pub(crate) fn grant_reading(&self, path: &Path) {
        let path = self.absolute(path);
        let real = resolve(&path).unwrap_or_else(|_| path.clone());
        self.outside().readable.insert(real, path);
    }

    pub(crate) fn grant_attachment(&self, path: &Path) {
        let real = resolve(path).unwrap_or_else(|_| path.to_owned());
        let mut outside = self.outside();
        outside.readable.insert(real.clone(), path.to_owned());
        outside.attached.insert(real);
    }

    /// Keeps this clone from attachments, and from a folder for them that lies in the root.
    pub(super) fn forget_attachments(&mut self) {
        let (mut readable, attached) = {
            let outside = self.outside();
            (outside.readable.clone(), outside.attached.clone())
        };
        readable.retain(|real, _| !attached.contains(real));
        attached.iter().filter(|it| it.is_dir()).for_each(|it| self.protection.add_private(it));
        self.outside = Arc::new(Mutex::new(Outside { readable, ..Outside::default() }));
    }

    /// What was made readable, as it was named.
    pub(crate) fn readable(&self) -> Vec<PathBuf> {
        let common =
            self.common.iter().flat_map(|it| [it.path.clone()].into_iter().chain(it.readable()));
        self.outside().readable.values().cloned().chain(common).collect()
    }

    /// Makes a file readable, and deletes it when the root is dropped.
    pub(crate) fn adopt(&self, file: TempPath) {
        self.grant_attachment(&file);
        self.outside().temporary.push(file);
    }

    /// An absolute path as the model should write it: relative, if it is under the root.
    pub(crate) fn display(&self, path: &Path) -> String {
        match path.strip_prefix(&self.path).unwrap_or(path).to_string_lossy() {
            relative if relative.is_empty() => ".".to_owned(),
            other => other.into_owned(),
        }
    }

    pub(crate) fn subject(&self, path: &Path, writes: bool) -> Subject {
        let written = self.path.join(path);
        let tidied = tidy(&written);
        let real = resolve(&written);
        let target = real.as_ref().unwrap_or(&tidied);
        let mut subject = self.subject_at(target, tidied.clone(), target.is_dir());
        subject.opaque = real.is_err();
        let spellings = [target, &tidied];
        if !self.can_open(target) || self.protection.is_private(target) {
            // The call will fail, so nobody need be asked about it.
            subject
        } else if writes && spellings.iter().any(|it| self.protection.runs_later_near(it).holds(it))
        {
            subject.needs_person(RUNS_LATER)
        } else if spellings.iter().any(|it| self.is_secret(it)) {
            subject.needs_exact_rule(HOLDS_KEYS)
        } else {
            subject
        }
    }

    pub(crate) fn is_secret(&self, path: &Path) -> bool {
        self.protection.secrets.covers(path)
    }

    fn can_open(&self, real: &Path) -> bool {
        real.starts_with(&self.path) || self.grant_for(real).is_some()
    }

    fn grant_for<'a>(&self, real: &'a Path) -> Option<&'a Path> {
        real.ancestors().find(|path| self.outside().readable.contains_key(*path))
    }

    /// The real path of what a model wrote, unless no tool may touch it.
    fn real(&self, path: &Path) -> io::Result<PathBuf> {
        let real = resolve(&self.path.join(path))?;
        match self.protection.is_private(&real) {
            true => Err(io::Error::other("it is among Runstream's own files")),
            false => Ok(real),
        }
    }

    /// `real` is absolute and has no links.
    pub(super) fn subject_of_real(&self, real: &Path, is_folder: bool) -> Subject {
        self.subject_at(real, real.to_owned(), is_folder)
    }

    fn subject_at(&self, real: &Path, written: PathBuf, is_folder: bool) -> Subject {
        let [root, seen, written] = [&self.path, real, &written].map(|it| self.as_rules_see(it));
        Subject::new(self.display(real)).at(root, seen, written, is_folder)
    }

    /// The real path, relative to the root, of something that need not exist yet.
    pub(super) fn inside(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        self.relative(&self.real(path.as_ref())?)
    }

    /// Opens a regular file that is under the root or was made readable.
    pub(super) fn open_readable(&self, path: &Path) -> io::Result<File> {
        let real = self.real(path)?;
        match (self.relative(&real), self.grant_for(&real)) {
            (Ok(relative), _) => self.open_file(&relative),
            (Err(outside), None) => Err(outside),
            (Err(_), Some(granted)) => {
                let base = if granted == real { real.parent().unwrap_or(granted) } else { granted };
                let dir = Dir::open_ambient_dir(base, ambient_authority())?;
                open_regular(&dir, real.strip_prefix(base).map_err(io::Error::other)?)
            }
        }
    }

    pub(super) fn open_file(&self, relative: &Path) -> io::Result<File> {
        open_regular(&self.dir, relative)
    }

    fn relative(&self, real: &Path) -> io::Result<PathBuf> {
        match real.strip_prefix(&self.path) {
            Ok(relative) => Ok(Path::new(".").join(relative)),
            Err(_) => Err(io::Error::other(format!(
                "it leads outside the root folder, {}",
                self.path.display()
            ))),
        }
    }

    fn outside(&self) -> MutexGuard<'_, Outside> {
        self.outside.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Opens a regular file that the user named.
pub(crate) fn open_ambient(path: &Path) -> io::Result<File> {
    regular(File::options().read(true).custom_flags(NEVER_WAIT).open(path)?)
}

fn open_regular(dir: &Dir, path: &Path) -> io::Result<File> {
    regular(dir.open_with(path, OpenOptions::new().read(true).custom_flags(NEVER_WAIT))?.into_std())
}

fn regular(file: File) -> io::Result<File> {
    match file.metadata()?.file_type() {
        kind if kind.is_file() => Ok(file),
        kind if kind.is_dir() => Err(io::Error::other("it is a folder, not a file")),
        _ => Err(io::Error::other("it is a pipe or a device, not a regular file")),
    }
}
