//! Measuring a command's memory and processes.
//!
//! Control groups would be exact, but an ordinary user often has none to use. The kernel's limits on
//! one process count reserved addresses, of which Node.js, Go and Java take far more than they use.

use std::{
    fs,
    io::{self, Read},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};

use super::layout::{Layout, Mount};
use crate::sandbox::{Limit, Limits};

const DEFAULT_PROCESSES: u32 = 4096;
const INTERVAL: Duration = Duration::from_millis(50);
/// With many processes, measuring still takes no more than one part in this many of the time.
const THRIFT: u32 = 10;

#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub(super) memory: u64,
    pub(super) processes: u32,
}

impl Allowance {
    pub(super) fn new(limits: Limits) -> Self {
        let machine = || kilobytes(&fs::read_to_string("/proc/meminfo").ok()?, "MemTotal:");
        Self {
            // To tmpfs, a size of 0 means no limit.
            memory: limits.memory.unwrap_or_else(|| machine().unwrap_or(8 << 30) / 2).max(1),
            processes: limits.processes.unwrap_or(DEFAULT_PROCESSES),
        }
    }
}

pub(super) struct Meter<'a> {
    root: &'a OwnedFd,
    /// The stand-ins for files that hold keys. One goes when its file is replaced from outside.
    stand_ins: Vec<(&'a Path, Option<Identity>)>,
    /// The sandbox's own `/proc`.
    processes: Dir,
    scratch: Vec<OwnedFd>,
    allowance: Allowance,
    pub(super) due: Instant,
}

type Identity = [u64; 2];

fn open_in(root: &OwnedFd, path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC;
    rustix::fs::openat2(root, path, flags, Mode::empty(), rustix::fs::ResolveFlags::IN_ROOT)
}

fn identify(root: &OwnedFd, path: &Path) -> Option<Identity> {
    let file = rustix::fs::fstat(open_in(root, path, OFlags::PATH).ok()?).ok()?;
    Some([file.st_dev, file.st_ino])
}

impl<'a> Meter<'a> {
    /// The command is also stopped if one of the files of `hidden` comes into its view.
    pub(super) fn new(
        root: &'a OwnedFd,
        layout: &Layout,
        allowance: Allowance,
        hidden: &'a [PathBuf],
    ) -> io::Result<Self> {
        let open = |path: &Path| open_in(root, path, OFlags::RDONLY | OFlags::DIRECTORY);
        let scratch = layout.mounts.iter().filter(|(_, mount)| **mount == Mount::Scratch);
        Ok(Self {
            root,
            stand_ins: hidden.iter().map(|path| (&**path, identify(root, path))).collect(),
            processes: open("proc".as_ref())?.into(),
            scratch: scratch.filter_map(|(path, _)| open(path).ok()).collect(),
            allowance,
            due: Instant::now() + INTERVAL,
        })
    }

    pub(super) fn check_if_due(&mut self) -> Option<Limit> {
        let start = Instant::now();
        if start < self.due {
            return None;
        }
        let exceeded = self.exposed().or_else(|| self.check());
        self.due = Instant::now() + INTERVAL.max(start.elapsed() * THRIFT);
        exceeded
    }

    fn exposed(&self) -> Option<Limit> {
        let is_replaced = |(path, before): &&(&Path, _)| {
            identify(self.root, path).is_some_and(|now| Some(now) != *before)
        };
        self.stand_ins.iter().find(is_replaced).map(|(path, _)| Limit::Exposed(path.into()))
    }

    fn check(&self) -> Option<Limit> {
        let Allowance { memory, processes } = self.allowance;
        let names = self.processes.entries().ok()?.flatten().map(|entry| entry.file_name());
        let ids = names.filter_map(|name| name.to_str()?.parse::<u32>().ok()).filter(|id| *id != 1);
        let mut tasks = 0;
        let mut statuses = Vec::new();
        for (id, status) in ids.filter_map(|id| Some((id, self.read(id, "status")?))) {
            tasks += number(&status, "Threads:").unwrap_or(1);
            if tasks > processes.into() {
                return Some(Limit::Processes(processes));
            }
            statuses.push((id, sizes(&status, ["RssAnon:", "RssShmem:"]).unwrap_or_default()));
        }
        if self.total(statuses.iter().map(|(_, sizes)| *sizes)) <= memory {
            return None;
        }
        // That counted a page once for each process that has it. Exact shares take longer to get.
        let shares = statuses.iter().filter_map(|(id, at_most)| {
            let exact = self.read(*id, "smaps_rollup");
            let exact = exact.and_then(|text| sizes(&text, ["Pss_Anon:", "Pss_Shmem:"]));
            exact.or_else(|| self.read(*id, "status").map(|_| *at_most))
        });
        (self.total(shares) > memory).then_some(Limit::Memory(memory))
    }

    /// Of each process's private and shared memory. A temporary file that is mapped is both shared
    /// memory and a file.
    fn total(&self, sizes: impl Iterator<Item = [u64; 2]>) -> u64 {
        let [private, shared] = sizes.fold([0, 0], |sum, it| [sum[0] + it[0], sum[1] + it[1]]);
        let volumes = self.scratch.iter().filter_map(|folder| rustix::fs::fstatvfs(folder).ok());
        private + shared.max(volumes.map(|it| (it.f_blocks - it.f_bfree) * it.f_frsize).sum())
    }

    fn read(&self, id: u32, name: &str) -> Option<String> {
        let mut bytes = Vec::new();
        self.processes.open(format!("{id}/{name}")).ok()?.read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn sizes(text: &str, labels: [&str; 2]) -> Option<[u64; 2]> {
    Some([kilobytes(text, labels[0])?, kilobytes(text, labels[1])?])
}

/// In bytes.
fn kilobytes(text: &str, label: &str) -> Option<u64> {
    number(text, label).map(|count| count * 1024)
}

fn number(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}
