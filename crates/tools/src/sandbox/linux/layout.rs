//! The file tree that a command sees. Whatever is in it has the same path as outside.

use std::{
    collections::BTreeMap,
    ops::Bound,
    path::{Path, PathBuf},
};

use super::toolchains;
use crate::{
    paths::{home, resolve, trace},
    protection::GitDirectories,
    sandbox::Policy,
    shell::Variables,
};

/// Programs, libraries and their settings. Left out are `/home`, `/run`, `/var`, `/mnt` and the
/// like, which hold people's data and the sockets of services.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys",
    "/etc/resolv.conf", "/etc/localtime", "/var/lib/dpkg", "/var/lib/ca-certificates",
    "/nix/store", "/run/current-system", "/gnu/store", "/home/linuxbrew/.linuxbrew",
];
const DEVICES: &[&str] = &["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: &[(&str, &str)] = &[
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
/// Many tools fail if they cannot write to these folders of the home folder.
const CACHES: [&str; 2] = [".cache", ".npm"];

#[derive(Debug, PartialEq)]
pub(super) enum Mount {
    /// The real file or folder.
    Read,
    Write,
    Device,
    /// A folder in memory, which goes when the command ends.
    Scratch,
    /// A folder that holds only what is mounted in it.
    Empty,
    Processes,
    Terminals,
    Link(PathBuf),
    /// A file with this content and mode, in the place of any real one.
    File(Vec<u8>, u32),
}

impl Mount {
    pub(super) fn is_real(&self) -> bool {
        matches!(self, Self::Read | Self::Write)
    }
}

#[derive(Default)]
pub(super) struct Layout {
    /// In this order, a folder comes before what it holds.
    pub(super) mounts: BTreeMap<PathBuf, Mount>,
    /// The folders to look through for what must be protected, and how deep.
    pub(super) to_scan: Vec<(PathBuf, usize)>,
}

impl Layout {
    pub(super) fn of_system() -> Self {
        let mut layout = Self::default();
        layout.add_system();
        layout.add_scratch(Path::new("/tmp"));
        layout
    }

    /// Also points `TMPDIR` at a folder that can be written.
    pub(super) fn new(policy: &Policy, variables: &mut Variables) -> Self {
        let mut layout = Self::default();
        let git = GitDirectories::of(&policy.root).filter(|git| git.belong_to(&policy.root));
        let writable = [&policy.root].into_iter().chain(&policy.writable).chain(&policy.temporary);
        for path in writable.chain(git.as_ref().map(|git| &git.common)) {
            layout.show(path, Mount::Write, usize::MAX);
        }
        layout.add_system();
        let searched: Vec<_> = toolchains::search_path(variables).collect();
        if let Some(home) = home().and_then(|home| layout.follow(&home)) {
            // The accounts of services have such homes as /bin.
            let is_system = searched.contains(&home) || layout.mounts.contains_key(&home);
            if !is_system && !layout.is_writable(&home) && home.parent().is_some() {
                layout.mounts.insert(home, Mount::Empty);
            }
        }
        for path in policy.readable.iter().chain(&policy.revealed) {
            layout.show(path, Mount::Read, usize::MAX);
        }
        for (path, depth) in toolchains::find(variables) {
            if !resolve(&path).is_ok_and(|real| layout.is_real(&real)) {
                layout.show(&path, Mount::Read, depth);
            } else {
                layout.follow(&path);
            }
        }
        layout.to_scan.extend(toolchains::settings_folders(variables).map(|folder| (folder, 1)));
        let caches = home().into_iter().flat_map(|home| CACHES.map(|it| home.join(it)));
        for folder in TEMPORARY.map(PathBuf::from).into_iter().chain(caches) {
            layout.add_scratch(&folder);
        }
        if policy.temporary.is_none() {
            // A root under /tmp takes up a name there, such as the one that pytest wants.
            let is_usable = |folder: &&str| {
                let mut mounts = layout.mounts.iter().filter(|(path, _)| path.starts_with(folder));
                mounts.next().is_some_and(|(_, it)| *it == Mount::Scratch)
                    && mounts.next().is_none()
            };
            let folder = TEMPORARY.into_iter().find(is_usable).unwrap_or("/dev/shm");
            variables.insert("TMPDIR".into(), folder.into());
        }
        layout
    }

    fn add_system(&mut self) {
        for path in SYSTEM {
            self.show(Path::new(path), Mount::Read, 0);
        }
        let dev = Path::new("/dev");
        let devices = DEVICES.iter().map(|name| dev.join(name)).filter(|it| it.exists());
        self.mounts.extend(devices.map(|path| (path, Mount::Device)));
        let links = DEVICE_LINKS.iter();
        self.mounts.extend(links.map(|(name, to)| (dev.join(name), Mount::Link(to.into()))));
        self.mounts.insert(dev.join("pts"), Mount::Terminals);
        self.mounts.entry(dev.join("shm")).or_insert(Mount::Scratch);
        self.mounts.insert("/proc".into(), Mount::Processes);
    }

    fn add_scratch(&mut self, folder: &Path) {
        let Ok(real) = resolve(folder) else { return };
        if !self.is_writable(&real) && (real.is_dir() || !self.is_real(&real)) {
            self.follow(folder);
            self.mounts.entry(real).or_insert(Mount::Scratch);
        }
    }

    /// Shows a file or folder, if it exists, and has `depth` levels of it scanned.
    pub(super) fn show(&mut self, path: &Path, mount: Mount, depth: usize) {
        let Some(real) = path.exists().then(|| self.follow(path)).flatten() else { return };
        if real.parent().is_none() {
            let entries = real.read_dir().into_iter().flatten().flatten().map(|it| it.path());
            let kernel = ["/proc", "/sys", "/dev"].map(Path::new);
            for entry in entries.filter(|entry| !kernel.contains(&entry.as_path())) {
                let mount = if mount == Mount::Write { Mount::Write } else { Mount::Read };
                self.show(&entry, mount, depth);
            }
            return;
        }
        if self.is_writable(&real) {
            return;
        }
        self.to_scan.push((real.clone(), depth));
        if real.starts_with("/dev") && !real.starts_with("/dev/shm") {
            self.mounts.insert(real, Mount::Device);
        } else if mount == Mount::Write || !self.is_real(&real) {
            self.mounts.insert(real, mount);
        }
    }

    /// Shows the links on the way to a path, and gives its end. A link that a command could have
    /// made leads nowhere, or one command could choose what the next one sees.
    pub(super) fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let (real, links) = trace(path).ok()?;
        if links.iter().any(|link| self.is_writable(&link.at)) || real.starts_with("/proc") {
            return None;
        }
        for link in links {
            if !self.is_real(&link.at) {
                self.mounts.insert(link.at, Mount::Link(link.target));
            }
        }
        Some(real)
    }

    /// The mount that a path is on, and its place.
    pub(super) fn holder<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Mount)> {
        path.ancestors().find_map(|folder| Some((folder, self.mounts.get(folder)?)))
    }

    pub(super) fn is_real(&self, path: &Path) -> bool {
        self.holder(path).is_some_and(|(_, mount)| mount.is_real())
    }

    pub(super) fn is_writable(&self, path: &Path) -> bool {
        self.holder(path).is_some_and(|(_, mount)| *mount == Mount::Write)
    }

    /// The devices, and the folders in memory under which no real file can be written.
    pub(super) fn unguarded(&self) -> impl Iterator<Item = &PathBuf> {
        let has_real_files = |folder: &Path| {
            self.mounts.iter().any(|(path, it)| *it == Mount::Write && path.starts_with(folder))
        };
        self.mounts.iter().filter_map(move |(path, mount)| match mount {
            Mount::Device | Mount::Terminals | Mount::Scratch if !has_real_files(path) => {
                Some(path)
            }
            _ => None,
        })
    }

    /// Whether anything is mounted at this path or below it.
    pub(super) fn has_mount_within(&self, path: &Path) -> bool {
        let mut later = self.mounts.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        later.next().is_some_and(|(place, _)| place.starts_with(path))
    }
}
