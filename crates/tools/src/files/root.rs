//! From a path that a model wrote to a file under the root.
//!
//! Paths are resolved with ordinary system calls, so that rules and messages can name the real
//! file. They are then opened through the root's handle, which refuses to leave the root even if
//! a link has changed in between.

use std::{
    collections::HashSet,
    env,
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt as _,
    path::{Component, Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions, OpenOptionsExt as _},
};
use runstream_agent::Subject;
use rustix::fs::OFlags;
use tempfile::TempPath;

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;
/// Opening a FIFO or a terminal with these neither waits nor has an effect.
const NEVER_WAIT: i32 = OFlags::NONBLOCK.union(OFlags::NOCTTY).bits().cast_signed();

#[derive(Debug)]
pub(crate) struct Root {
    /// Absolute, with no links.
    pub(crate) path: PathBuf,
    pub(super) dir: Dir,
    outside: Mutex<Outside>,
}

/// What `read_file` may open beside the root.
#[derive(Debug, Default)]
struct Outside {
    readable: HashSet<PathBuf>,
    temporary: Vec<TempPath>,
}

impl Root {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let path = fs::canonicalize(path)?;
        let dir = Dir::open_ambient_dir(&path, ambient_authority())?;
        Ok(Self { path, dir, outside: Mutex::default() })
    }

    /// Makes a configured path absolute.
    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.path.join(path),
        }
    }

    pub(crate) fn grant_reading(&self, path: &Path) {
        let path = self.absolute(path);
        let real = resolve(&path).unwrap_or(path);
        self.outside().readable.insert(real);
    }

    /// Makes a file readable, and deletes it when the root is dropped.
    pub(crate) fn adopt(&self, file: TempPath) {
        self.grant_reading(&file);
        self.outside().temporary.push(file);
    }

    /// An absolute path as the model should write it: relative, if it is under the root.
    pub(crate) fn display(&self, path: &Path) -> String {
        match path.strip_prefix(&self.path).unwrap_or(path).to_string_lossy() {
            relative if relative.is_empty() => ".".to_owned(),
            other => other.into_owned(),
        }
    }

    pub(super) fn subject(&self, path: &str) -> Subject {
        let written = self.path.join(path);
        let tidied = tidy(&written);
        let real = resolve(&written);
        let target = real.as_ref().unwrap_or(&tidied);
        let mut subject = self.subject_at(target, tidied.clone(), target.is_dir());
        subject.opaque = real.is_err();
        subject
    }

    /// `real` is absolute and has no links.
    pub(super) fn subject_of_real(&self, real: &Path, is_folder: bool) -> Subject {
        self.subject_at(real, real.to_owned(), is_folder)
    }

    fn subject_at(&self, real: &Path, written: PathBuf, is_folder: bool) -> Subject {
        Subject::new(self.display(real)).at(self.path.clone(), real.to_owned(), written, is_folder)
    }

    /// The real path, relative to the root, of something that need not exist yet.
    pub(super) fn inside(&self, path: &str) -> io::Result<PathBuf> {
        self.relative(&resolve(&self.path.join(path))?)
    }

    /// Opens a regular file that is under the root or was made readable.
    pub(super) fn open_readable(&self, path: &str) -> io::Result<File> {
        let real = resolve(&self.path.join(path))?;
        let granted = real.ancestors().find(|path| self.outside().readable.contains(*path));
        match (self.relative(&real), granted) {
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

/// Follows the links and `..` of an absolute path whose end, or a link's target, may not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(io::Error::other("the path is too long"));
    }
    let mut path = path.to_owned();
    'restart: for _ in 0..=MAX_LINKS {
        let mut real = PathBuf::new();
        let mut components = path.components();
        while let Some(component) = components.next() {
            step(&mut real, component);
            if let Ok(target) = fs::read_link(&real) {
                real.pop();
                path = real.join(target).join(components.as_path());
                continue 'restart;
            }
        }
        // A file system that ignores case gives its own spelling here.
        return Ok(fs::canonicalize(&real).unwrap_or(real));
    }
    Err(io::Error::other("its links go round in a loop"))
}

/// Removes `.` and `..` without looking at the disk.
fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    path.components().for_each(|component| step(&mut tidied, component));
    tidied
}

fn step(path: &mut PathBuf, component: Component<'_>) {
    match component {
        Component::CurDir => {}
        Component::ParentDir => _ = path.pop(),
        other => path.push(other),
    }
}
