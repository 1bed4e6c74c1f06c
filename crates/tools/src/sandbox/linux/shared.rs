//! A network and temporary folders that several commands have in common.

use std::{
    ffi::CStr,
    fs::File,
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd, RawFd},
    thread,
};

use rustix::{
    fs::{CWD, Mode, OFlags},
    io::Result,
    mount::{OpenTreeFlags, open_tree},
    thread::move_into_link_name_space,
};
use tokio::sync::oneshot;

use super::{
    THREAD,
    layout::{Layout, Mount},
    spawn::{Init, Launch},
    usage::Allowance,
};
use crate::{sandbox::Limits, shell::Variables};

pub(super) const FOLDERS: [&CStr; 3] = [c"/tmp", c"/var/tmp", c"/dev/shm"];

/// The namespaces of a sandbox whose process has ended. They last while they are open or in use, and
/// only a process that is handed these descriptors can enter them.
pub(crate) struct Shared {
    /// It owns the other two, and no one can enter those from outside it.
    user: OwnedFd,
    network: OwnedFd,
    mounts: OwnedFd,
}

impl Shared {
    pub(crate) async fn create(limits: Limits) -> io::Result<Self> {
        let (sender, receiver) = oneshot::channel();
        let work = move || {
            let mut layout = Layout::of_system();
            let folders = FOLDERS.map(|folder| folder.to_string_lossy().into_owned());
            layout.mounts.extend(folders.map(|folder| (folder.into(), Mount::Scratch)));
            let launch = Launch {
                layout,
                folder: "/".into(),
                arguments: &["-c", ":"],
                variables: Variables::new(),
                network: false,
                allowance: Allowance::new(limits),
                shared: None,
                is_lasting: false,
            };
            let (_output, writer) = io::pipe()?;
            let open_all = |pid| {
                let open = |kind| File::open(format!("/proc/{pid}/ns/{kind}")).map(OwnedFd::from);
                Ok(Self { user: open("user")?, network: open("net")?, mounts: open("mnt")? })
            };
            Init::start(&launch, writer, open_all).map(|(_, _, shared)| shared)
        };
        thread::Builder::new().name(THREAD.into()).spawn(move || drop(sender.send(work())))?;
        receiver.await.map_err(io::Error::other)?
    }

    pub(super) fn descriptors(&self) -> [RawFd; 3] {
        [&self.user, &self.network, &self.mounts].map(AsRawFd::as_raw_fd)
    }

    pub(super) fn mounts_descriptor(&self) -> RawFd {
        self.mounts.as_raw_fd()
    }

    /// For a process with one thread. It does not allocate.
    pub(super) fn enter(&self, with_network: bool) -> Result<()> {
        move_into_link_name_space(self.user.as_fd(), None)?;
        if with_network { move_into_link_name_space(self.network.as_fd(), None) } else { Ok(()) }
    }

    /// Each of [`FOLDERS`], ready to be mounted, for a process that has entered and has a file tree
    /// of its own to come back to. It does not allocate.
    pub(super) fn folders(&self) -> Result<[OwnedFd; 3]> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let own = rustix::fs::open(c"/proc/self/ns/mnt", flags, Mode::empty())?;
        move_into_link_name_space(self.mounts.as_fd(), None)?;
        let how = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        let [a, b, c] = FOLDERS.map(|folder| open_tree(CWD, folder, how));
        move_into_link_name_space(own.as_fd(), None)?;
        Ok([a?, b?, c?])
    }
}
