//! Finding what must be hidden or kept from change among the files that a command can see.

use std::{
    env,
    fs::{self, FileType},
    io,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use super::layout::{Layout, Mount};
use crate::{
    paths::resolve,
    protection::{MAX_SEARCHED_BYTES, RunLater, Secrecy, has_run_later_name},
    sandbox::Policy,
};

const MAX_ENTRIES: usize = 5_000_000;
const MAX_MOUNTS: usize = 10_000;
const MAX_STAND_IN_BYTES: usize = 64 << 20;
const NOTICE: &[u8] = b"# Hidden by the sandbox. The setting shell.readable shows it.\n";
/// Here root's commands are shown only what every account can read.
const SYSTEM_SETTINGS: [&str; 2] = ["/etc", "/usr/local/etc"];

/// Adds the mounts that protect what exists, and returns what must not be created.
pub(super) fn protect(
    layout: &mut Layout,
    policy: &Policy,
    is_stopped: &dyn Fn() -> bool,
) -> io::Result<RunLater> {
    let revealed = policy.revealed.iter().filter_map(|path| resolve(path).ok());
    let revealed = revealed.filter(|path| policy.protection.secrets.covers(path)).collect();
    let run_later = policy.protection.runs_later_near(&policy.root);
    let mut scan = Scan { layout, policy, revealed, run_later, entries: 0, stand_in_bytes: 0 };

    // A program that is installed in the system's folders often has its `.env` beside it.
    let mut starts = std::mem::take(&mut scan.layout.to_scan);
    starts.extend(
        env::current_dir().map(|folder| (folder, 1)).into_iter().chain([("/opt".into(), 2)]),
    );
    starts.retain(|(_, depth)| *depth > 0);
    starts.sort();
    starts.dedup();
    let mut whole: Option<PathBuf> = None;
    for (start, depth) in starts {
        let is_done = whole.as_ref().is_some_and(|folder| start.starts_with(folder));
        // A private workspace lies in a folder that the scan around it leaves out.
        if (!is_done || start == policy.root && depth == usize::MAX) && scan.layout.is_real(&start)
        {
            scan.tree(&start, depth, is_stopped)?;
            whole = if depth == usize::MAX && !is_done { Some(start) } else { whole };
        }
    }
    for folder in SYSTEM_SETTINGS {
        scan.hide_unshared(Path::new(folder));
    }
    scan.hide_sockets();
    scan.hide_private();
    let Scan { layout, run_later, .. } = scan;
    for place in &run_later.places {
        if layout.is_writable(place) && place.symlink_metadata().is_ok() {
            // Below a link there is nothing to mount on: its target is among the places too.
            let folder = place.parent().unwrap_or(place);
            if resolve(folder).is_ok_and(|real| real == folder) {
                layout.mounts.entry(place.clone()).or_insert(Mount::Read);
            }
        }
    }
    Ok(run_later)
}

struct Scan<'a> {
    layout: &'a mut Layout,
    policy: &'a Policy,
    /// Secrets that the settings show.
    revealed: Vec<PathBuf>,
    run_later: RunLater,
    entries: usize,
    stand_in_bytes: usize,
}

impl Scan<'_> {
    fn tree(
        &mut self,
        start: &Path,
        depth: usize,
        is_stopped: &dyn Fn() -> bool,
    ) -> io::Result<()> {
        let Ok(kind) = start.symlink_metadata().map(|it| it.file_type()) else { return Ok(()) };
        let mut folders =
            Vec::from_iter(self.entry(start, kind).then(|| (start.to_owned(), depth)));
        while let Some((folder, depth)) = folders.pop() {
            let too_many = |what| {
                let start = start.display();
                Err(io::Error::other(format!(
                    "the sandbox cannot protect {start}, which has {what}. Choose a smaller \
                     folder, or take some files off the list `secret_files`"
                )))
            };
            if self.entries > MAX_ENTRIES {
                return too_many("over 5 million files");
            } else if self.layout.mounts.len() > MAX_MOUNTS {
                return too_many("over 10,000 files that hold keys or run later");
            } else if is_stopped() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            // A command could give itself the right to look into a folder that we cannot.
            let entries = match fs::read_dir(folder.join(".")) {
                Ok(entries) => entries,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(_) => {
                    self.layout.mounts.insert(folder, Mount::Empty);
                    continue;
                }
            };
            for entry in entries {
                let entry = entry.and_then(|it| Ok((folder.join(it.file_name()), it.file_type()?)));
                let (path, kind) = match entry {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    entry => entry?,
                };
                self.entries += 1;
                if self.entry(&path, kind) && depth > 1 {
                    folders.push((path, depth - 1));
                }
            }
        }
        Ok(())
    }

    /// Says whether it is a folder to look into.
    fn entry(&mut self, path: &Path, kind: FileType) -> bool {
        let protection = &self.policy.protection;
        if protection.is_private(path) {
            self.hide(path, Secrecy::Whole);
            return false;
        }
        if has_run_later_name(path) && self.layout.is_writable(path) {
            self.run_later.add_project(path.parent().unwrap_or(path));
            if !(path.ends_with(".git") && path.is_dir()) {
                self.run_later.add(path);
            }
        }
        if self.revealed.iter().any(|it| path.starts_with(it)) {
            return kind.is_dir();
        }
        if kind.is_dir() {
            if self.can_hide_whole(path) {
                self.hide(path, Secrecy::Whole);
                return false;
            }
            return !path.ends_with(".git/objects");
        }
        if kind.is_socket() && !self.layout.mounts.contains_key(path) {
            self.hide(path, Secrecy::Whole);
        } else if let Some(secrecy) = protection.secrets.of_file(path) {
            let real = resolve(path).ok().filter(|real| real.is_file());
            if let Some(real) = real.filter(|real| !self.revealed.contains(real)) {
                self.hide(&real, secrecy);
                // Without the link, the next command would not know its target for a secret.
                if kind.is_symlink() && self.layout.is_writable(path) {
                    self.layout.mounts.insert(path.to_owned(), Mount::Read);
                }
            }
        }
        false
    }

    /// In a repository each file needs its own stand-in, or Git would take it for deleted.
    fn can_hide_whole(&self, folder: &Path) -> bool {
        let secrets = &self.policy.protection.secrets;
        secrets.covers_folder(folder)
            && !secrets.has_own_exceptions()
            && !self.revealed.iter().any(|it| it.starts_with(folder))
            && !self.layout.has_mount_within(folder)
            && !folder.ancestors().any(|above| above.join(".git").exists())
    }

    /// A hidden file reads as blank lines, which programs that load settings accept. It keeps its
    /// size and mode, from which Git tells whether it has changed.
    fn hide(&mut self, path: &Path, secrecy: Secrecy) {
        let Ok(metadata) = path.symlink_metadata() else { return };
        if !self.layout.is_real(path) || metadata.is_symlink() {
            return;
        } else if metadata.is_dir() {
            self.layout.mounts.insert(path.to_owned(), Mount::Empty);
            return;
        }
        let size = usize::try_from(metadata.len()).unwrap_or(usize::MAX);
        let fits = size <= MAX_SEARCHED_BYTES && self.stand_in_bytes < MAX_STAND_IN_BYTES;
        let content = match secrecy {
            Secrecy::Parts(mut content, parts) if fits => {
                parts.into_iter().for_each(|part| content[part].fill(b'\n'));
                content
            }
            _ if !fits || self.policy.protection.is_private(path) => Vec::new(),
            _ => {
                let mut content = if size < NOTICE.len() { Vec::new() } else { NOTICE.to_vec() };
                content.resize(size, b'\n');
                content
            }
        };
        self.stand_in_bytes += content.len();
        self.layout.mounts.insert(path.to_owned(), Mount::File(content, metadata.mode() & 0o777));
    }

    fn hide_unshared(&mut self, start: &Path) {
        const OTHERS_READ: u32 = 0o004;
        let mut folders = vec![start.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let Some(metadata) = entry.metadata().ok().filter(|it| !it.is_symlink()) else {
                    continue;
                };
                let path = entry.path();
                if self.layout.mounts.contains_key(&path) || self.is_named(&path) {
                    continue;
                } else if metadata.mode() & OTHERS_READ == 0 {
                    self.hide(&path, Secrecy::Whole);
                } else if metadata.is_dir() {
                    folders.push(path);
                } else if let Some(secrecy) = self.policy.protection.secrets.of_file(&path) {
                    self.hide(&path, secrecy);
                }
            }
        }
    }

    fn is_named(&self, path: &Path) -> bool {
        self.policy.revealed.iter().any(|it| it.starts_with(path))
    }

    /// Services may have sockets in the system's folders, which are not scanned.
    fn hide_sockets(&mut self) {
        let table = fs::read("/proc/net/unix").unwrap_or_default();
        let table = String::from_utf8_lossy(&table);
        let mut paths: Vec<_> =
            table.lines().filter_map(|it| Some(&it[it.find(" /")? + 1..])).collect();
        paths.sort_unstable();
        paths.dedup();
        for path in paths.into_iter().filter_map(|path| resolve(Path::new(path)).ok()) {
            let is_socket = || path.metadata().is_ok_and(|it| it.file_type().is_socket());
            if self.layout.is_real(&path) && !self.layout.mounts.contains_key(&path) && is_socket()
            {
                self.hide(&path, Secrecy::Whole);
            }
        }
    }

    /// They too may lie in the system's folders.
    fn hide_private(&mut self) {
        let protection = &self.policy.protection;
        for private in &protection.private {
            let Some(folder) = private.parent().filter(|it| self.layout.is_real(it)) else {
                continue;
            };
            let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
            for path in entries.filter(|path| protection.is_private(path)) {
                self.hide(&path, Secrecy::Whole);
            }
        }
    }
}
