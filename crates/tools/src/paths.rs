//! Where a path leads, whether or not its end exists.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

/// As many links as Linux follows in one path.
pub(crate) const MAX_LINKS: usize = 40;
pub(crate) const MAX_PATH_BYTES: usize = 4096;

/// A link that a path passes through.
pub(crate) struct Link {
    /// Where the link is. The folders above it are real.
    pub(crate) at: PathBuf,
    pub(crate) target: PathBuf,
    /// What is left of the path after it.
    rest: PathBuf,
}

/// Follows the links and `..` of an absolute path whose end, or a link's target, may not exist.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    trace(path).map(|(real, _)| real)
}

/// As [`resolve`], with the links on the way.
pub(crate) fn trace(path: &Path) -> io::Result<(PathBuf, Vec<Link>)> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(io::Error::other("the path is too long"));
    }
    let (mut path, mut links) = (path.to_owned(), Vec::new());
    'restart: for _ in 0..=MAX_LINKS {
        let mut real = PathBuf::new();
        let mut components = path.components();
        while let Some(component) = components.next() {
            step(&mut real, component);
            if let Ok(target) = fs::read_link(&real) {
                let link = Link { at: real.clone(), target, rest: components.as_path().into() };
                real.pop();
                path = real.join(&link.target).join(&link.rest);
                links.push(link);
                continue 'restart;
            }
        }
        // A file system that ignores case gives its own spelling here.
        return Ok((fs::canonicalize(&real).unwrap_or(real), links));
    }
    Err(io::Error::other("its links go round in a loop"))
}

/// The path as it reads at each link on its way, and at its end.
pub(crate) fn spellings(path: &Path) -> Vec<PathBuf> {
    let Ok((real, links)) = trace(path) else { return vec![tidy(path)] };
    links.iter().map(|link| tidy(&link.at.join(&link.rest))).chain([real]).collect()
}

/// Removes `.` and `..` without looking at the disk.
pub(crate) fn tidy(path: &Path) -> PathBuf {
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

/// Whether `path` is `folder` or lies in it. Case is ignored, as some file systems ignore it. Both
/// are tidy.
pub(crate) fn is_within(path: &Path, folder: &Path) -> bool {
    let [path, folder] = [path, folder].map(|it| it.as_os_str().as_encoded_bytes());
    path.split_at_checked(folder.len()).is_some_and(|(start, rest)| {
        (matches!(rest, [] | [b'/', ..]) || folder == b"/") && start.eq_ignore_ascii_case(folder)
    })
}

/// The user's home folder, if it is known.
pub(crate) fn home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// The folder that a variable names, if it names one by its full path.
pub(crate) fn from_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}
