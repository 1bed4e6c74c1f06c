//! From a layout to the system calls that build it.
//!
//! The steps are planned in our process and carried out in the new one, where nothing may allocate.

use std::{
    collections::HashSet,
    ffi::{CStr, CString},
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{self, CWD, Mode, OFlags, ResolveFlags},
    io::{Errno, Result},
    mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags},
};

use super::{
    layout::{Layout, Mount},
    shared,
};

const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
const NO_SUID: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
const PLAIN: MountAttrFlags = NO_SUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
/// Where the stand-ins for real files are made, to be mounted over those.
const STAND_INS: &str = "/dev/.stand-ins";

/// Something to do at a path of the new tree.
pub(super) struct Step {
    /// Absolute.
    pub(super) path: CString,
    /// The same, as a folder and a name in it.
    entry: (CString, CString),
    action: Action,
}

enum Action {
    Folder,
    File(Vec<u8>, u32),
    Link(CString),
    /// Mounts what has this path outside.
    Real(MountAttrFlags),
    /// Mounts another file of the new tree, read-only.
    StandIn(CString),
    /// Mounts a new file system of this type, with these options.
    New(&'static CStr, Vec<(&'static CStr, CString)>, MountAttrFlags),
    /// Mounts the shared folder of this number.
    Shared(usize),
    /// Writes to a file of the kernel's.
    Set(String),
    ReadOnly,
}

pub(super) fn c_path(path: impl AsRef<Path>) -> io::Result<CString> {
    Ok(CString::new(path.as_ref().as_os_str().as_bytes())?)
}

/// `settings` are written under the new `/proc/sys`.
pub(super) fn plan(
    layout: &Layout,
    scratch_bytes: u64,
    settings: Vec<(&str, String)>,
    is_shared: bool,
) -> io::Result<Vec<Step>> {
    let memory = |mode: &CStr| -> io::Result<_> {
        let options =
            vec![(c"mode", mode.into()), (c"size", CString::new(scratch_bytes.to_string())?)];
        Ok(Action::New(c"tmpfs", options, PLAIN))
    };
    let mut steps: Vec<(PathBuf, Action)> = Vec::new();
    let mut sealed = vec![PathBuf::from("/"), "/proc".into()];
    let mut made = HashSet::new();
    steps.extend(["/dev", STAND_INS].map(|folder| (folder.into(), Action::Folder)));
    for (path, mount) in &layout.mounts {
        let folder = path.parent().unwrap_or(path);
        let (base, holder) = layout.holder(folder).unwrap_or((Path::new("/"), &Mount::Empty));
        // Nothing is ever created among real files: there a mount goes on what exists.
        let exists = holder.is_real() || *holder == Mount::Device;
        let is_folder = match mount {
            Mount::Read | Mount::Write | Mount::Device => path.is_dir(),
            Mount::Link(_) | Mount::File(..) => false,
            _ => true,
        };
        if !exists {
            let on_the_way: Vec<_> = folder.ancestors().take_while(|it| *it != base).collect();
            for folder in on_the_way.into_iter().rev().filter(|folder| made.insert(*folder)) {
                steps.push((folder.into(), Action::Folder));
                // A write beside a root that lies in /tmp must fail, not vanish.
                if *holder == Mount::Scratch
                    && folder.parent() == Some(base)
                    && base.ends_with("tmp")
                {
                    steps.push((folder.into(), memory(c"755")?));
                    sealed.push(folder.into());
                }
            }
        }
        let action = match mount {
            Mount::Link(_) if exists => continue,
            Mount::Link(target) => Action::Link(c_path(target)?),
            Mount::File(content, mode) if exists => {
                let stand_in = Path::new(STAND_INS).join(steps.len().to_string());
                let action = Action::StandIn(c_path(&stand_in)?);
                steps.push((stand_in, Action::File(content.clone(), *mode)));
                action
            }
            Mount::File(content, mode) => Action::File(content.clone(), *mode),
            Mount::Read => Action::Real(PLAIN | READ_ONLY),
            Mount::Write => Action::Real(PLAIN),
            Mount::Device => Action::Real(NO_SUID | READ_ONLY),
            Mount::Scratch => {
                let is_it = |folder: &&CStr| folder.to_bytes() == path.as_os_str().as_bytes();
                match shared::FOLDERS.iter().position(is_it).filter(|_| is_shared) {
                    Some(number) => Action::Shared(number),
                    None => memory(c"1777")?,
                }
            }
            Mount::Empty => {
                sealed.push(path.clone());
                memory(c"755")?
            }
            Mount::Processes => Action::New(c"proc", Vec::new(), PLAIN),
            Mount::Terminals => Action::New(c"devpts", vec![(c"ptmxmode", c"666".into())], NO_SUID),
        };
        if !exists && matches!(action, Action::Real(_) | Action::New(..) | Action::Shared(_)) {
            let point = if is_folder { Action::Folder } else { Action::File(Vec::new(), 0o444) };
            steps.push((path.clone(), point));
        }
        steps.push((path.clone(), action));
    }
    let settings = settings.into_iter();
    steps.extend(settings.map(|(name, it)| (Path::new("/proc/sys").join(name), Action::Set(it))));
    steps.extend(sealed.into_iter().map(|path| (path, Action::ReadOnly)));
    let step = |(path, action): (PathBuf, Action)| {
        let (folder, name) = (path.parent().unwrap_or(&path), path.file_name().unwrap_or_default());
        Ok(Step { entry: (c_path(folder)?, c_path(name)?), path: c_path(&path)?, action })
    };
    steps.into_iter().map(step).collect()
}

/// Mounts an empty tree over `/`. Absolute paths lead into the old tree until [`enter`].
pub(super) fn new_root() -> Result<OwnedFd> {
    use mount::MountPropagationFlags as Propagation;
    mount::mount_change(c"/", Propagation::PRIVATE | Propagation::REC)?;
    let root = new_file_system(c"tmpfs", [(c"mode", c"755")].into_iter(), PLAIN)?;
    attach(&root, &fs::open(c"/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)?;
    Ok(root)
}

/// Makes it the only tree.
pub(super) fn enter(root: &OwnedFd) -> Result<()> {
    rustix::process::fchdir(root)?;
    rustix::process::pivot_root(c".", c".")?;
    mount::unmount(c".", mount::UnmountFlags::DETACH)
}

impl Step {
    pub(super) fn run(&self, root: BorrowedFd<'_>, shared: &[OwnedFd]) -> Result<()> {
        let path = inside(&self.path);
        // In a shared folder, another command could put a link on the way.
        let (folder, name) = (|| find(root, inside(&self.entry.0)), self.entry.1.as_c_str());
        let done = match &self.action {
            Action::Folder => folder().and_then(|it| fs::mkdirat(it, name, Mode::from(0o755))),
            Action::File(content, mode) => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = fs::openat(folder()?, name, flags, Mode::from_raw_mode(*mode));
                file.and_then(|file| write(file, content))
            }
            Action::Link(target) => folder().and_then(|it| fs::symlinkat(target, it, name)),
            Action::Shared(number) => attach(&shared[*number], &find(root, path)?),
            Action::Real(flags) => bind(CWD, &self.path, root, path, *flags),
            Action::StandIn(source) => bind(root, inside(source), root, path, PLAIN | READ_ONLY),
            Action::New(kind, options, flags) => {
                let options = options.iter().map(|(name, value)| (*name, value.as_c_str()));
                find(root, path)
                    .and_then(|at| attach(&new_file_system(kind, options, *flags)?, &at))
            }
            Action::Set(value) => {
                let flags = OFlags::WRONLY | OFlags::CLOEXEC;
                write(fs::openat(root, path, flags, Mode::empty())?, value.as_bytes())
            }
            Action::ReadOnly => find(root, path).and_then(|at| restrict(&at, READ_ONLY, 0)),
        };
        match (done, &self.action) {
            (Err(Errno::EXIST), Action::Folder) => Ok(()),
            // An earlier command's sandbox has left it in a shared folder.
            (Err(Errno::EXIST), Action::File(..) | Action::Link(_)) if !shared.is_empty() => Ok(()),
            // What has been deleted since the scan needs no protection.
            (Err(Errno::NOENT), _) if find(root, path).err() == Some(Errno::NOENT) => Ok(()),
            (done, _) => done,
        }
    }
}

/// An absolute path, as one from the new root.
fn inside(path: &CStr) -> &CStr {
    if path.count_bytes() > 1 { &path[1..] } else { c"." }
}

/// Follows no link, so that none that was made since the plan can move a mount.
fn find(from: BorrowedFd<'_>, path: &CStr) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(from, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn write(file: OwnedFd, mut content: &[u8]) -> Result<()> {
    while !content.is_empty() {
        content = &content[rustix::io::write(&file, content)?..];
    }
    Ok(())
}

fn bind(
    from: BorrowedFd<'_>,
    source: &CStr,
    root: BorrowedFd<'_>,
    target: &CStr,
    flags: MountAttrFlags,
) -> Result<()> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(find(from, source)?, c"", how)?;
    restrict(&tree, flags, libc::AT_RECURSIVE)?;
    attach(&tree, &find(root, target)?)
}

fn new_file_system<'a>(
    kind: &CStr,
    options: impl Iterator<Item = (&'a CStr, &'a CStr)>,
    flags: MountAttrFlags,
) -> Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (name, value) in options {
        mount::fsconfig_set_string(&context, name, value)?;
    }
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)
}

fn attach(tree: &OwnedFd, at: &OwnedFd) -> Result<()> {
    let how = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, c"", at, c"", how)
}

#[expect(unsafe_code, reason = "rustix lacks mount_setattr")]
fn restrict(tree: &OwnedFd, flags: MountAttrFlags, how: libc::c_int) -> Result<()> {
    // `struct mount_attr`: what to set, what to clear, propagation, and a user namespace.
    let attributes: [u64; 4] = [flags.bits().into(), 0, 0, 0];
    let (tree, how) = (tree.as_fd().as_raw_fd(), how | libc::AT_EMPTY_PATH);
    // SAFETY: the kernel only reads the string, and the array within the size given.
    super::spawn::checked(unsafe {
        let size = size_of_val(&attributes);
        libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), how, attributes.as_ptr(), size)
    })
    .map(drop)
}
