//! Child processes that cannot outlive their owner.

use std::{
    env,
    hash::{BuildHasher, RandomState},
    io::{self, PipeWriter, Write},
    process::{ExitStatus, Stdio},
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// Waits for its standard input to close, which the kernel does even if we die of SIGKILL.
///
/// The first line is the tree's session and group; a second says that the group is dead already.
/// `timeout`, test runners and daemons leave the group, so where there is a `/proc` it also finds
/// whatever is in the session or has inherited the variable `$1`. It runs outside the sandbox, so
/// it takes no program from a `PATH` that the sandbox could write to.
const WATCHDOG: &str = r#"
trap '' HUP INT TERM
read -r leader
read -r _ || [ -z "$leader" ] || kill -s KILL -- "-$leader"
for _ in 1 2 3 4 5 6 7 8 9 10; do
    found=$(
        command -p grep -lsF "$1=" /proc/[0-9]*/environ
        command -p grep -lsE "^[0-9]+ \(.*\) [^ZX] [0-9]+ [0-9]+ ${leader:-none} " /proc/[0-9]*/stat
    )
    [ -n "$found" ] || break
    for file in $found; do
        file=${file#/proc/}
        kill -s KILL "${file%/*}"
    done
done
"#;

/// A process that ends one [`ProcessTree`] when its owner lets go or dies.
pub(crate) struct Watchdog {
    process: Child,
    leash: PipeWriter,
    marker: String,
}

impl Watchdog {
    pub(crate) fn start() -> io::Result<Self> {
        let marker = format!("_RUNSTREAM_TREE_{:016X}", RandomState::new().hash_one(()));
        let (input, leash) = io::pipe()?;
        let process = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "runstream-watchdog", &marker])
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .env("LC_ALL", "C")
            .current_dir("/")
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { process, leash, marker })
    }

    /// Starts `command` in a session of its own, where it has no terminal to read or write.
    pub(crate) fn spawn(self, mut command: Command) -> io::Result<ProcessTree> {
        let Self { process: watchdog, leash, marker } = self;
        command.env(marker, "1");
        let child = CommandWrap::from(command).wrap(ProcessSession).spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let leader = leader.ok_or_else(|| io::Error::other("the new process has no id"))?;
        let mut group = Group { leader, leash };
        writeln!(group.leash, "{}", leader.as_raw_nonzero())?;
        Ok(ProcessTree { group, child, watchdog })
    }
}

/// A child and everything that it starts. Dropping this kills them all.
pub(crate) struct ProcessTree {
    group: Group,
    pub(crate) child: Box<dyn ChildWrapper>,
    watchdog: Child,
}

impl ProcessTree {
    /// Waits for the child alone, not for what it left in the background.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.inner_mut().wait().await
    }

    /// Asks the group to exit.
    #[cfg(feature = "mcp")]
    pub(crate) fn terminate(&self) {
        let _ = kill_process_group(self.group.leader, Signal::TERM);
    }

    /// Kills what is left, and returns when it is gone.
    pub(crate) async fn kill(self) {
        let Self { group, mut child, mut watchdog } = self;
        drop(group);
        let _ = watchdog.wait().await;
        let _ = child.inner_mut().wait().await;
    }
}

struct Group {
    leader: Pid,
    leash: PipeWriter,
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.leader, Signal::KILL);
        let _ = writeln!(self.leash);
    }
}
