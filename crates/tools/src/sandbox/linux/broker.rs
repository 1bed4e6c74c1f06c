//! Creates and renames files for a command, which cannot do so itself.
//!
//! Each path is read from the command once, resolved in the command's own tree, judged, and acted
//! on through a handle of its folder. So what is judged is what is done, and the tree's read-only
//! mounts bind the broker too.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::{
    fs::{AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, ResolveFlags, StatVfsMountFlags},
    io::{Errno, Result},
};

use super::{
    filter::RENAMEAT,
    layout::Layout,
    notification::{self, Notification, Reply},
    rights,
};
use crate::{
    paths::{MAX_LINKS, is_within},
    protection::{Protection, RunLater, depends_on_neighbours},
};

/// In place of a folder's descriptor: the working folder.
const HERE: u64 = libc::AT_FDCWD as u64;

pub(super) struct Broker<'a> {
    listener: &'a OwnedFd,
    root: &'a OwnedFd,
    layout: &'a Layout,
    protection: &'a Protection,
    run_later: RunLater,
    pub(super) refused: Option<PathBuf>,
}

/// A name in a folder of the command's tree.
struct Entry {
    folder: OwnedFd,
    /// With any slashes that followed it, which the kernel gives a meaning to.
    name: OsString,
    /// With no links before the name.
    path: PathBuf,
}

impl<'a> Broker<'a> {
    /// Leaves the calling thread, which must have a umask of its own, with the command's rights.
    pub(super) fn new(
        listener: &'a OwnedFd,
        root: &'a OwnedFd,
        layout: &'a Layout,
        protection: &'a Protection,
        mut run_later: RunLater,
    ) -> io::Result<Self> {
        notification::prefer_direct_wake_up(listener);
        rights::match_command()?;
        run_later.places.retain(|place| layout.is_real(place));
        Ok(Self { listener, root, layout, protection, run_later, refused: None })
    }

    pub(super) fn answer(&mut self) {
        if let Ok(call) = Notification::receive(self.listener) {
            let reply = self.carry_out(&call);
            call.reply(reply);
        }
    }

    fn carry_out(&mut self, call: &Notification<'_>) -> Result<Reply> {
        let [a, b, c, d, e, _] = call.arguments();
        let path = |folder, address| absolute(call, folder, &call.path(address)?);
        match call.number() {
            libc::SYS_openat => self.open(call, path(a, b)?, c, d),
            libc::SYS_mkdirat => self.make_folder(call, &path(a, b)?, c),
            libc::SYS_mknodat => self.make_node(call, &path(a, b)?, c),
            libc::SYS_symlinkat => self.make_link(&call.path(a)?, &path(b, c)?),
            libc::SYS_linkat => self.link(call, (a, b), &path(c, d)?, e),
            RENAMEAT => self.rename(&path(a, b)?, &path(c, d)?, 0),
            libc::SYS_renameat2 => self.rename(&path(a, b)?, &path(c, d)?, e),
            #[cfg(target_arch = "x86_64")]
            older => match older {
                libc::SYS_open => self.open(call, path(HERE, a)?, b, c),
                libc::SYS_creat => {
                    let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC;
                    self.open(call, path(HERE, a)?, flags.bits().into(), b)
                }
                libc::SYS_mkdir => self.make_folder(call, &path(HERE, a)?, b),
                libc::SYS_mknod => self.make_node(call, &path(HERE, a)?, b),
                libc::SYS_symlink => self.make_link(&call.path(a)?, &path(HERE, b)?),
                libc::SYS_link => self.link(call, (HERE, a), &path(HERE, b)?, 0),
                libc::SYS_rename => self.rename(&path(HERE, a)?, &path(HERE, b)?, 0),
                _ => Err(Errno::NOSYS),
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => Err(Errno::NOSYS),
        }
    }

    fn open(
        &mut self,
        call: &Notification<'_>,
        mut path: PathBuf,
        flags: u64,
        mode: u64,
    ) -> Result<Reply> {
        let flags = OFlags::from_bits_retain(flags as u32);
        for _ in 0..=MAX_LINKS {
            // The kernel can open what exists, such as /dev/stdout, and give the right error.
            let Ok(entry) = self.entry(&path) else { return Ok(Reply::Proceed) };
            let found = rustix::fs::statat(&entry.folder, &entry.name, AtFlags::SYMLINK_NOFOLLOW);
            let kind = found.ok().map(|it| FileType::from_raw_mode(it.st_mode));
            let volume = rustix::fs::fstatvfs(&entry.folder)?;
            if flags.contains(OFlags::PATH) || volume.f_flag.contains(StatVfsMountFlags::RDONLY) {
                return Ok(Reply::Proceed);
            }
            match kind {
                Some(FileType::Symlink) if !flags.intersects(OFlags::EXCL | OFlags::NOFOLLOW) => {
                    let target = rustix::fs::readlinkat(&entry.folder, &entry.name, Vec::new())?;
                    path = entry.path.with_file_name(OsStr::from_bytes(target.as_bytes()));
                    continue;
                }
                None | Some(FileType::RegularFile) => {}
                Some(_) => return Ok(Reply::Proceed),
            }
            let _turn = take_turn(&[&entry]);
            self.admit(&entry.path, false)?;
            rustix::process::umask(call.umask()?);
            // It may have become a link or a pipe by now, which must neither lead away nor block.
            let safely = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
            let file =
                rustix::fs::openat(&entry.folder, &entry.name, flags | safely, as_mode(mode))?;
            if !flags.contains(OFlags::NONBLOCK) {
                rustix::fs::fcntl_setfl(&file, rustix::fs::fcntl_getfl(&file)? - OFlags::NONBLOCK)?;
            }
            return Ok(Reply::Opened(file, flags.contains(OFlags::CLOEXEC)));
        }
        Err(Errno::LOOP)
    }

    fn make_folder(&mut self, call: &Notification<'_>, path: &Path, mode: u64) -> Result<Reply> {
        rustix::process::umask(call.umask()?);
        self.make(path, true, |it| rustix::fs::mkdirat(&it.folder, &it.name, as_mode(mode)))
    }

    fn make_node(&mut self, call: &Notification<'_>, path: &Path, mode: u64) -> Result<Reply> {
        let kind = match FileType::from_raw_mode(mode as u32) {
            FileType::Unknown => FileType::RegularFile,
            kind @ (FileType::RegularFile | FileType::Fifo | FileType::Socket) => kind,
            _ => return Err(Errno::PERM),
        };
        rustix::process::umask(call.umask()?);
        self.make(path, false, |it| {
            rustix::fs::mknodat(&it.folder, &it.name, kind, as_mode(mode), 0)
        })
    }

    fn make_link(&mut self, target: &Path, path: &Path) -> Result<Reply> {
        self.make(path, false, |it| rustix::fs::symlinkat(target, &it.folder, &it.name))
    }

    /// The kernel refuses a link between mounts, and so one to a file that a mount still protects.
    fn link(
        &mut self,
        call: &Notification<'_>,
        from: (u64, u64),
        path: &Path,
        flags: u64,
    ) -> Result<Reply> {
        let flags = AtFlags::from_bits_retain(flags as u32);
        let (written, follows) = (call.path(from.1)?, flags.contains(AtFlags::SYMLINK_FOLLOW));
        // A file that was opened with no name is given one by its descriptor.
        let descriptor = match as_descriptor(&written) {
            Some((number, rest)) if follows && rest.as_os_str().is_empty() => Some(number),
            _ if flags.contains(AtFlags::EMPTY_PATH) && written.as_os_str().is_empty() => {
                Some(from.0 as i32)
            }
            _ => None,
        };
        let how = OFlags::PATH | OFlags::CLOEXEC;
        let source = match descriptor {
            Some(number) => {
                rustix::fs::open(call.own(&format!("fd/{number}")), how, Mode::empty())?
            }
            None => {
                let how = if follows { how } else { how | OFlags::NOFOLLOW };
                self.find(&absolute(call, from.0, &written)?, how)?
            }
        };
        let original = read_link(&by_handle(&source))?;
        if original.parent().is_some_and(|folder| self.layout.is_writable(folder)) {
            self.admit(&original, false)?;
        }
        self.make(path, false, |it| {
            rustix::fs::linkat(
                CWD,
                by_handle(&source),
                &it.folder,
                &it.name,
                AtFlags::SYMLINK_FOLLOW,
            )
        })
    }

    fn make(
        &mut self,
        path: &Path,
        is_folder: bool,
        make: impl FnOnce(&Entry) -> Result<()>,
    ) -> Result<Reply> {
        let entry = self.entry(path)?;
        let _turn = take_turn(&[&entry]);
        // `mkdir -p` passes over what is there already.
        if rustix::fs::statat(&entry.folder, &entry.name, AtFlags::SYMLINK_NOFOLLOW).is_ok() {
            return Err(Errno::EXIST);
        }
        self.admit(&entry.path, is_folder)?;
        make(&entry).map(|()| Reply::Done)
    }

    fn rename(&mut self, from: &Path, to: &Path, flags: u64) -> Result<Reply> {
        let (from, to) = (self.entry(from)?, self.entry(to)?);
        let _turn = take_turn(&[&from, &to]);
        rustix::fs::statat(&from.folder, &from.name, AtFlags::SYMLINK_NOFOLLOW)?;
        for entry in [&from, &to] {
            // The kernel keeps only the command's own namespace from moving what it has mounted.
            if self.layout.has_mount_within(&entry.path) {
                return self.refuse(&entry.path).map(|()| Reply::Done);
            }
            self.admit(&entry.path, false)?;
        }
        let flags = RenameFlags::from_bits_retain(flags as u32) - RenameFlags::WHITEOUT;
        rustix::fs::renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags)?;
        Ok(Reply::Done)
    }

    /// Refuses what would run later, and anything but a new folder on the way to such a place.
    fn admit(&mut self, path: &Path, is_new_folder: bool) -> Result<()> {
        let leads_there = || self.run_later.places.iter().any(|place| is_within(place, path));
        let is_guarded = || self.run_later.holds(path) || self.protection.is_private_place(path);
        if self.layout.is_real(path) && (is_guarded() || !is_new_folder && leads_there()) {
            return self.refuse(path);
        }
        Ok(())
    }

    fn refuse(&mut self, path: &Path) -> Result<()> {
        self.refused.get_or_insert_with(|| path.to_owned());
        Err(Errno::ACCESS)
    }

    fn entry(&self, path: &Path) -> Result<Entry> {
        let bytes = path.as_os_str().as_bytes();
        let end = bytes.iter().rposition(|byte| *byte != b'/').ok_or(Errno::EXIST)? + 1;
        let start = bytes[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |at| at + 1);
        let part = |bytes| Path::new(OsStr::from_bytes(bytes));
        let folder =
            self.find(part(&bytes[..start]), OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC)?;
        if matches!(&bytes[start..end], b"." | b"..") {
            return Err(Errno::EXIST);
        }
        let path = read_link(&by_handle(&folder))?.join(part(&bytes[start..end]));
        Ok(Entry { folder, name: part(&bytes[start..]).into(), path })
    }

    fn find(&self, path: &Path, how: OFlags) -> Result<OwnedFd> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        // The kernel gives up on a `..` if anything on the machine was renamed meanwhile.
        let attempts =
            (0..1000).map(|_| rustix::fs::openat2(self.root, path, how, Mode::empty(), confined));
        attempts
            .into_iter()
            .find(|it| !matches!(it, Err(Errno::AGAIN)))
            .unwrap_or(Err(Errno::AGAIN))
    }
}

/// Keeps two commands from each making one half of a Git directory at the same moment.
fn take_turn(entries: &[&Entry]) -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    let mut names = entries.iter().filter_map(|entry| entry.path.file_name());
    names.any(depends_on_neighbours).then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner))
}

/// A path as the caller wrote it, from the root of its tree.
fn absolute(call: &Notification<'_>, folder: u64, path: &Path) -> Result<PathBuf> {
    let (base, rest) = match (as_descriptor(path), folder as i32) {
        _ if path.as_os_str().is_empty() => return Err(Errno::NOENT),
        (Some((number, rest)), _) if !rest.as_os_str().is_empty() => (format!("fd/{number}"), rest),
        _ if path.is_absolute() => return Ok(path.to_owned()),
        (_, libc::AT_FDCWD) => ("cwd".to_owned(), path),
        (_, number) => (format!("fd/{number}"), path),
    };
    Ok(read_link(&call.own(&base)).map_err(|_| Errno::BADF)?.join(rest))
}

/// For a path that starts at one of the caller's descriptors, its number and the rest.
fn as_descriptor(path: &Path) -> Option<(i32, &Path)> {
    let starts = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];
    let mut rest = starts.iter().find_map(|start| path.strip_prefix(start).ok())?.iter();
    Some((rest.next()?.to_str()?.parse().ok()?, rest.as_path()))
}

fn by_handle(file: &OwnedFd) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd()).into()
}

fn read_link(path: &Path) -> Result<PathBuf> {
    fs::read_link(path).map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}

fn as_mode(argument: u64) -> Mode {
    Mode::from_raw_mode(argument as u32)
}
