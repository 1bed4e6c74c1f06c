//! Starting a command in the sandbox, and watching over it until it ends.

mod broker;
mod descriptors;
mod filter;
mod git;
mod layout;
mod mounts;
mod notification;
mod rights;
mod scan;
mod shared;
mod spawn;
mod toolchains;
mod usage;

use std::{
    io::{self, PipeReader, PipeWriter},
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Instant,
};

pub(crate) use rights::limit_writes_of_thread;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{Mode, OFlags},
};
pub(crate) use shared::Shared;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use self::{
    broker::Broker,
    layout::{Layout, Mount},
    spawn::{Init, Launch},
    usage::{Allowance, Meter},
};
use super::{Ending, Limits, Policy};
use crate::{
    protection::{Protection, RunLater},
    shell::Variables,
};

/// Says why this system has no sandbox, by trying one. Once that has worked it is not tried again,
/// so a command that was allowed because there is a sandbox never runs without it.
pub(crate) fn check() -> Result<(), String> {
    static WORKS: AtomicBool = AtomicBool::new(false);
    if WORKS.load(Ordering::Relaxed) {
        return Ok(());
    }
    let trial = || {
        let ((_output, writer), (stop, _go_on)) = (io::pipe()?, io::pipe()?);
        let launch = Launch {
            layout: Layout::of_system(),
            folder: "/".into(),
            arguments: &["-c", ": >/tmp/trial"],
            variables: Variables::new(),
            network: false,
            allowance: Allowance::new(Limits::default()),
            shared: None,
            is_lasting: false,
        };
        let protection = Protection::new(&launch.folder);
        match supervise(&launch, &protection, RunLater::default(), writer, &stop)?.status.success()
        {
            true => Ok(()),
            false => Err(io::Error::other("a command in it cannot create files")),
        }
    };
    trial().map(|()| WORKS.store(true, Ordering::Relaxed)).map_err(|why| why.to_string())
}

const THREAD: &str = "runstream-sandbox";
/// The first process of a namespace must collect orphans, and ignores signals, so it is not bash.
const INIT: &str = r#"bash -c -- "$0"; exit"#;

/// Runs a script with bash. `cancel`, or dropping the future, kills it and all that it has started.
pub(crate) async fn run(
    policy: Policy,
    script: String,
    mut variables: Variables,
    output: PipeWriter,
    cancel: &CancellationToken,
) -> io::Result<Ending> {
    let (stop, go_on) = io::pipe()?;
    let (sender, mut receiver) = oneshot::channel();
    let work = move || {
        let mut layout = Layout::new(&policy, &mut variables);
        let git = git::Settings::read(&policy, &mut layout);
        let run_later = scan::protect(&mut layout, &policy, &|| is_closed(&stop))?;
        git.install(&mut layout, &mut variables);
        let launch = Launch {
            layout,
            folder: policy.root,
            arguments: &["-c", INIT, &script],
            variables,
            network: policy.network,
            allowance: Allowance::new(policy.limits),
            shared: policy.shared.as_deref(),
            is_lasting: policy.is_lasting,
        };
        supervise(&launch, &policy.protection, run_later, output, &stop)
    };
    thread::Builder::new().name(THREAD.into()).spawn(move || sender.send(work()))?;
    let ending = cancel.run_until_cancelled(&mut receiver).await;
    drop(go_on);
    match ending {
        Some(ending) => ending,
        None => receiver.await,
    }
    .map_err(io::Error::other)?
}

fn is_closed(pipe: &PipeReader) -> bool {
    poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

/// Blocks until the command has ended. It is killed when the other end of `stop` is closed.
#[expect(unsafe_code, reason = "the thread has its own table of open files")]
fn supervise(
    launch: &Launch<'_>,
    protection: &Protection,
    run_later: RunLater,
    output: PipeWriter,
    stop: &PipeReader,
) -> io::Result<Ending> {
    let work = |output, stop: &_| watch(launch, protection, run_later, output, stop);
    let shared = launch.shared.map(Shared::descriptors);
    // SAFETY: beside `shared`, its other arguments and its result are plain data, and it wakes no task.
    unsafe { descriptors::apart(output, stop, shared.as_slice().as_flattened(), work) }
}

/// Takes this thread for good: it gives up rights, and the command dies with it.
fn watch(
    launch: &Launch<'_>,
    protection: &Protection,
    run_later: RunLater,
    output: PipeWriter,
    stop: &PipeReader,
) -> io::Result<Ending> {
    let open_root = |pid| {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        Ok(rustix::fs::open(format!("/proc/{pid}/root"), flags, Mode::empty())?)
    };
    let (init, listener, root) = Init::start(launch, output, open_root)?;
    let is_secret =
        |path: &PathBuf| path.starts_with(&launch.folder) && protection.secrets.covers(path);
    let stand_ins =
        launch.layout.mounts.iter().filter(|(_, mount)| matches!(mount, Mount::File(..)));
    let hidden: Vec<_> = stand_ins.map(|(path, _)| path.clone()).filter(is_secret).collect();
    let mut broker = Broker::new(&listener, &root, &launch.layout, protection, run_later)?;
    let watched = if launch.is_lasting { &hidden[..] } else { &[] };
    let mut meter = Meter::new(&root, &launch.layout, launch.allowance, watched)?;
    let mut exceeded = None;
    // With no process left to hear from, the listener is always ready.
    let mut watched = 3;
    while exceeded.is_none() {
        let wait = Timespec::try_from(meter.due.saturating_duration_since(Instant::now()));
        let mut events = [
            PollFd::new(&init.handle, PollFlags::IN),
            PollFd::new(stop, PollFlags::IN),
            PollFd::new(&listener, PollFlags::IN),
        ];
        match poll(&mut events[..watched], Some(&wait.unwrap_or_default())) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let [ended, stopped, request] = events.map(|event| event.revents());
        if !(ended | stopped).is_empty() {
            break;
        } else if request.contains(PollFlags::IN) {
            broker.answer();
        } else if !request.is_empty() {
            watched = 2;
        }
        exceeded = meter.check_if_due();
    }
    Ok(Ending { status: init.finish()?, exceeded, refused: broker.refused, hidden })
}
