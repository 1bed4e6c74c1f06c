//! The sandbox's first process. When it ends, the kernel kills all the others.
#![expect(unsafe_code, reason = "the standard library cannot start a process in new namespaces")]

use std::{
    ffi::CString,
    fs,
    io::{self, PipeWriter, Read, Write},
    mem,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, net::UnixStream, process::ExitStatusExt},
    },
    path::PathBuf,
    process::ExitStatus,
    ptr,
};

use libc::{c_char, c_long, sock_filter};
use rustix::{
    fs::{Mode, OFlags},
    io::{Errno, Result, fcntl_dupfd_cloexec, retry_on_intr},
    process::{self, Pid, PidfdFlags, PidfdGetfdFlags, Resource, Rlimit, Signal, WaitOptions},
    thread::{self, CapabilitySet},
};

use super::{
    descriptors::close_all_but,
    filter,
    layout::Layout,
    mounts::{self, Step, c_path},
    rights,
    shared::Shared,
    usage::Allowance,
};
use crate::shell::Variables;

pub(super) struct Launch<'a> {
    pub(super) layout: Layout,
    pub(super) folder: PathBuf,
    /// For `/bin/sh`.
    pub(super) arguments: &'a [&'a str],
    pub(super) variables: Variables,
    pub(super) network: bool,
    pub(super) allowance: Allowance,
    pub(super) shared: Option<&'a Shared>,
    /// See [`Policy::is_lasting`](crate::sandbox::Policy::is_lasting).
    pub(super) is_lasting: bool,
}

/// Dropping it kills it.
pub(super) struct Init {
    pid: Option<Pid>,
    /// Readable once it has ended.
    pub(super) handle: OwnedFd,
}

/// What the new process tells us: a stage, and an error or, at `READY`, the number that we await.
type Report = [i32; 2];
/// The stages that are not steps of the mount plan.
const READY: i32 = -1;
const PREPARING: i32 = -2;
const CONFINING: i32 = -3;
const STARTING: i32 = -4;

/// Those that no two commands share.
const OWN_NAMESPACES: i32 = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;

/// # Safety
///
/// The copy may make only system calls.
unsafe fn fork(flags: i32) -> Result<c_long> {
    // SAFETY: as the caller promises.
    checked(unsafe {
        libc::syscall(libc::SYS_clone, c_long::from(flags), 0_usize, 0_usize, 0_usize, 0_usize)
    })
}

impl Init {
    /// Also returns the listener for its system calls, and what `inspect` makes of its process id
    /// just before the command starts. It is killed when the calling thread ends.
    pub(super) fn start<T>(
        launch: &Launch<'_>,
        output: PipeWriter,
        inspect: impl FnOnce(i32) -> io::Result<T>,
    ) -> io::Result<(Self, OwnedFd, T)> {
        let (mut channel, theirs) = UnixStream::pair()?;
        let child = Child::new(launch, output, theirs)?;
        let mut init = Self::create(&child)?;
        let Child { steps, output, channel: theirs, .. } = child;
        drop((output, theirs));

        let cannot = |what: &str, why: io::Error| io::Error::other(format!("cannot {what}: {why}"));
        let hear = |channel: &mut UnixStream| -> io::Result<Option<i32>> {
            let mut bytes = [[0; 4]; 2];
            match channel.read_exact(bytes.as_flattened_mut()) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
                other => other?,
            }
            let [stage, number]: Report = bytes.map(i32::from_ne_bytes);
            let what = match stage {
                READY => return Ok(Some(number)),
                PREPARING => "use a user namespace".to_owned(),
                CONFINING => "use Landlock and seccomp".to_owned(),
                STARTING => "start /bin/sh".to_owned(),
                step => format!("mount {:?}", steps[step as usize].path),
            };
            Err(cannot(&what, io::Error::from_raw_os_error(number)))
        };
        if launch.shared.is_some() {
            init = Self::adopt(hear(&mut channel)?.ok_or(io::ErrorKind::UnexpectedEof)?)?;
        }
        let pid = init.pid.map_or(0, Pid::as_raw_pid);
        if launch.shared.is_none() {
            map_ids(pid).map_err(|why| cannot("set up a user namespace", why))?;
        }
        channel.write_all(&[0])?;
        let listener = hear(&mut channel)?.ok_or(io::ErrorKind::UnexpectedEof)?;
        let listener = process::pidfd_getfd(&init.handle, listener, PidfdGetfdFlags::empty());
        let listener = listener.map_err(|why| cannot("watch a process", why.into()))?;
        let seen = inspect(pid)?;
        channel.write_all(&[0])?;
        hear(&mut channel)?;
        Ok((init, listener, seen))
    }

    /// With shared namespaces, the process that it gives only enters them, and starts the real one.
    fn create(child: &Child<'_>) -> io::Result<Self> {
        let mut flags = libc::SIGCHLD;
        if child.shared.is_none() {
            flags |= libc::CLONE_NEWUSER | OWN_NAMESPACES;
            flags |= if child.has_own_network { libc::CLONE_NEWNET } else { 0 };
        }
        let [arguments, variables] = [&child.arguments, &child.variables].map(|strings| {
            strings.iter().map(|it| it.as_ptr()).chain([ptr::null()]).collect::<Vec<_>>()
        });
        // SAFETY: with no CLONE_VM this is a fork. The copy has none of our other threads, so their
        // locks may be held for ever: it makes only system calls, and never returns from `run`. No
        // handler of ours runs in it, as signals are blocked until it has reset them.
        let pid = unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&raw mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, ptr::null_mut());
            match fork(flags) {
                Ok(0) => child.run(&arguments, &variables),
                other => other,
            }
        };
        let pid =
            pid.map_err(|why| io::Error::other(format!("cannot make a user namespace: {why}")));
        Self::adopt(pid? as i32)
    }

    /// For a child of ours.
    fn adopt(pid: i32) -> io::Result<Self> {
        let pid = Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidData)?;
        match process::pidfd_open(pid, PidfdFlags::empty()) {
            Ok(handle) => Ok(Self { pid: Some(pid), handle }),
            Err(error) => {
                let _ = process::kill_process(pid, Signal::KILL);
                let _ = process::waitpid(Some(pid), WaitOptions::empty());
                Err(error.into())
            }
        }
    }

    /// Kills what is left, and returns when it is gone.
    pub(super) fn finish(mut self) -> io::Result<ExitStatus> {
        self.end()
    }

    fn end(&mut self) -> io::Result<ExitStatus> {
        let pid = self.pid.take().ok_or(io::ErrorKind::NotFound)?;
        let _ = process::pidfd_send_signal(&self.handle, Signal::KILL);
        let ended = retry_on_intr(|| process::waitpid(Some(pid), WaitOptions::empty()))?;
        Ok(ExitStatus::from_raw(ended.ok_or(io::ErrorKind::NotFound)?.1.as_raw()))
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// Users and groups keep their numbers. Only root can map more than its own.
fn map_ids(pid: i32) -> io::Result<()> {
    fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
    let own = [("uid_map", process::geteuid().as_raw()), ("gid_map", process::getegid().as_raw())];
    for (name, id) in own {
        let mut all = String::new();
        for range in fs::read_to_string(format!("/proc/self/{name}"))?.lines() {
            if let [first, _, count] = range.split_whitespace().collect::<Vec<_>>()[..] {
                all += &format!("{first} {first} {count}\n");
            }
        }
        let map = format!("/proc/{pid}/{name}");
        if !process::geteuid().is_root() || fs::write(&map, all).is_err() {
            fs::write(&map, format!("{id} {id} 1"))?;
        }
    }
    Ok(())
}

/// All that the new process needs, made beforehand.
struct Child<'a> {
    shared: Option<&'a Shared>,
    /// What it can open for writing without the broker, if that is not everything.
    unguarded: Vec<CString>,
    steps: Vec<Step>,
    folder: CString,
    arguments: Vec<CString>,
    variables: Vec<CString>,
    filter: Vec<sock_filter>,
    has_own_network: bool,
    most_tasks: u64,
    output: OwnedFd,
    channel: OwnedFd,
    ruleset: OwnedFd,
}

impl<'a> Child<'a> {
    fn new(launch: &Launch<'a>, output: PipeWriter, channel: UnixStream) -> io::Result<Self> {
        // The kernel's own limits are a backstop: the meter stops a command first, and says why.
        let most_tasks = 2 * u64::from(launch.allowance.processes) + 300;
        let mut settings = vec![("user/max_user_namespaces", "0".to_owned())];
        // Root is not bound by RLIMIT_NPROC. Before Linux 6.14, this is the whole machine's.
        if process::getuid().is_root() && kernel_version() >= [6, 14] {
            settings.push(("kernel/pid_max", most_tasks.min(1 << 22).to_string()));
        }
        let arguments = ["sh"].iter().chain(launch.arguments).map(|it| CString::new(*it));
        let variables = launch.variables.iter();
        let variables =
            variables.map(|(name, it)| CString::new([name.as_bytes(), it.as_bytes()].join(&b'=')));
        let unknown = || io::Error::other("it needs an x86-64 or a 64-bit Arm processor");
        let Launch { layout, allowance, shared, is_lasting, .. } = launch;
        let unguarded = layout.unguarded().filter(|_| *is_lasting);
        Ok(Self {
            shared: *shared,
            unguarded: unguarded.map(c_path).collect::<io::Result<_>>()?,
            steps: mounts::plan(layout, allowance.memory, settings, shared.is_some())?,
            folder: c_path(&launch.folder)?,
            arguments: arguments.collect::<std::result::Result<_, _>>()?,
            variables: variables.collect::<std::result::Result<_, _>>()?,
            filter: filter::program(*is_lasting).ok_or_else(unknown)?,
            has_own_network: !launch.network,
            most_tasks,
            // None may be one of the standard streams, which the new process replaces.
            output: fcntl_dupfd_cloexec(output, 3)?,
            channel: fcntl_dupfd_cloexec(channel, 3)?,
            ruleset: fcntl_dupfd_cloexec(rights::no_new_files(*is_lasting)?, 3)?,
        })
    }

    fn run(&self, arguments: &[*const c_char], variables: &[*const c_char]) -> ! {
        let mut stage = PREPARING;
        let error = self.set_up(&mut stage).err().unwrap_or_else(|| {
            // SAFETY: both lists are of strings that `self` owns, and end with a null pointer.
            unsafe { libc::execve(c"/bin/sh".as_ptr(), arguments.as_ptr(), variables.as_ptr()) };
            last_error()
        });
        let _ = self.report([stage, error.raw_os_error()]);
        // SAFETY: it runs none of the exit handlers of the process that this is a copy of.
        unsafe { libc::_exit(127) }
    }

    fn set_up(&self, stage: &mut i32) -> Result<()> {
        if let Some(shared) = self.shared {
            self.enter(shared)?;
        }
        self.leave_parent()?;
        self.await_parent()?;
        // If the machine runs out of memory, the kernel takes the command first.
        let flags = OFlags::WRONLY | OFlags::CLOEXEC;
        let score = rustix::fs::open(c"/proc/self/oom_score_adj", flags, Mode::empty());
        let _ = score.and_then(|file| rustix::io::write(file, b"1000"));
        if self.has_own_network && self.shared.is_none() {
            start_loopback()?;
        }
        let folders = self.shared.map(Shared::folders).transpose()?;
        let mask = process::umask(Mode::empty());
        let root = mounts::new_root()?;
        for (number, step) in self.steps.iter().enumerate() {
            *stage = number as i32;
            step.run(root.as_fd(), folders.as_slice().as_flattened())?;
        }
        *stage = PREPARING;
        mounts::enter(&root)?;
        process::umask(mask);
        process::chdir(self.folder.as_c_str())?;
        let input =
            rustix::fs::open(c"/dev/null", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        // SAFETY: nothing in this process uses its standard input.
        checked(unsafe { libc::dup2(input.as_raw_fd(), 0) }.into())?;

        *stage = CONFINING;
        let listener = self.confine()?;
        self.report([READY, listener])?;
        self.await_parent()?;
        *stage = STARTING;
        Ok(())
    }

    /// Only a new process can be the first of a namespace, and only one that is inside a user
    /// namespace can make others in it. So this returns in a sibling, whose id the parent is told.
    fn enter(&self, shared: &Shared) -> Result<()> {
        shared.enter(self.has_own_network)?;
        // SAFETY: this is such a copy already, and `_exit` runs no exit handler.
        unsafe {
            let sibling = fork(libc::CLONE_PARENT | libc::SIGCHLD | OWN_NAMESPACES)?;
            if sibling != 0 {
                let _ = self.report([READY, sibling as i32]);
                libc::_exit(0)
            }
        }
        Ok(())
    }

    /// Lets go of our terminal, signal handlers and open files.
    fn leave_parent(&self) -> Result<()> {
        process::setsid()?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // SAFETY: the owners of the descriptors that this closes are never used or dropped here.
        unsafe {
            for signal in 1..=libc::SIGRTMAX() {
                libc::signal(signal, libc::SIG_DFL);
            }
            let mut none = mem::zeroed();
            libc::sigemptyset(&raw mut none);
            libc::sigprocmask(libc::SIG_SETMASK, &raw const none, ptr::null_mut());
            for stream in 0..3 {
                checked(libc::dup2(self.output.as_raw_fd(), stream).into())?;
            }
            let mounts = self.shared.map_or(0, Shared::mounts_descriptor);
            close_all_but(&mut [self.channel.as_raw_fd(), self.ruleset.as_raw_fd(), mounts])
        }
    }

    /// Gives up rights for good, and returns the listener of the seccomp filter.
    fn confine(&self) -> Result<i32> {
        for (resource, most) in [(Resource::Nproc, self.most_tasks), (Resource::Core, 0)] {
            let most = Some(process::getrlimit(resource).current.unwrap_or(most).min(most));
            process::setrlimit(resource, Rlimit { current: most, maximum: most })?;
        }
        let others = (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
        for capability in others.filter(|it| !rights::ROOTS_RIGHTS.contains(*it)) {
            match thread::remove_capability_from_bounding_set(capability) {
                Ok(()) | Err(Errno::INVAL) => {}
                Err(error) => return Err(error),
            }
        }
        self.unguarded.iter().try_for_each(|path| rights::allow_writing(&self.ruleset, path))?;
        rights::match_command()?;
        thread::set_no_new_privs(true)?;
        let filter = self.filter.as_ptr().cast_mut();
        let program = libc::sock_fprog { len: self.filter.len() as u16, filter };
        // SAFETY: the kernel only reads the program, which `self` owns.
        unsafe {
            checked(libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0))?;
            let install = |flags: libc::c_ulong| {
                let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
                let mode = libc::SECCOMP_SET_MODE_FILTER;
                checked(libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program))
            };
            // Since Linux 5.19, a signal need not interrupt a call that the broker has begun.
            let listener =
                install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0));
            listener.map(|listener| listener as i32)
        }
    }

    fn report(&self, report: Report) -> Result<()> {
        rustix::io::write(&self.channel, report.map(i32::to_ne_bytes).as_flattened()).map(drop)
    }

    /// Fails if the parent has died, which it may have before it could take us along.
    fn await_parent(&self) -> Result<()> {
        match retry_on_intr(|| rustix::io::read(&self.channel, &mut [0]))? {
            0 => Err(Errno::PIPE),
            _ => Ok(()),
        }
    }
}

fn start_loopback() -> Result<()> {
    // SAFETY: the new descriptor has no other owner, and zeros are a valid `ifreq`.
    unsafe {
        let socket = libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0);
        let socket = OwnedFd::from_raw_fd(checked(socket.into())? as i32);
        let mut request: libc::ifreq = mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as c_char, b'o' as c_char]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short;
        let done = libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request);
        checked(done.into()).map(drop)
    }
}

fn kernel_version() -> [u32; 2] {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let mut numbers =
        release.split(|c: char| !c.is_ascii_digit()).map(|it| it.parse().unwrap_or(0));
    [(); 2].map(|()| numbers.next().unwrap_or(0))
}

/// The result of a call into libc that returns -1 when it fails.
pub(super) fn checked(returned: c_long) -> Result<c_long> {
    if returned == -1 { Err(last_error()) } else { Ok(returned) }
}

fn last_error() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}
