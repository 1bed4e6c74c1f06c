//! A thread, or a new process, that holds only the open files that it needs.
#![expect(unsafe_code, reason = "it closes descriptors that other values own")]

use std::{
    io::{self, PipeReader, PipeWriter},
    os::fd::{AsRawFd, FromRawFd, RawFd},
    sync::mpsc,
    thread,
};

use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::{THREAD, spawn::checked};

/// Runs `work` on a new thread that has a umask and a table of open files of its own, with only the
/// standard streams, these two pipes and the `others` in it.
///
/// A file that the broker opens is so never inherited by a process that another thread starts, which
/// would keep the command from running a program that it has just written.
///
/// # Safety
///
/// `work` must use no other descriptor from outside, not even by waking a task, and return none.
pub(super) unsafe fn apart<T: Send>(
    output: PipeWriter,
    stop: &PipeReader,
    others: &[RawFd],
    work: impl FnOnce(PipeWriter, &PipeReader) -> io::Result<T> + Send,
) -> io::Result<T> {
    let writer = output.as_raw_fd();
    let mut kept = [&[writer, stop.as_raw_fd()], others].concat();
    let (copying, copied) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let worker = thread::Builder::new().name(THREAD.into()).spawn_scoped(scope, move || {
            // SAFETY: the table is this thread's own copy, in which nothing else owns a descriptor.
            // `stop` and the others are open under the same numbers in both.
            let output = unsafe {
                unshare_unsafe(UnshareFlags::FILES | UnshareFlags::FS)?;
                drop(copying);
                close_all_but(&mut kept)?;
                PipeWriter::from_raw_fd(writer)
            };
            work(output, stop)
        })?;
        let _ = copied.recv();
        drop(output);
        worker.join().unwrap_or_else(|_| Err(io::Error::other("the sandbox's thread panicked")))
    })
}

/// Leaves the standard streams open too. It does not allocate.
///
/// # Safety
///
/// Whatever owns the others must never use or drop them with this table of open files.
pub(super) unsafe fn close_all_but(kept: &mut [RawFd]) -> rustix::io::Result<()> {
    kept.sort_unstable();
    let mut next = 0;
    for end in kept.iter().map(|it| it.cast_unsigned()).chain([u32::MAX]) {
        let first = std::mem::replace(&mut next, end.saturating_add(1)).max(3);
        if first < end {
            // SAFETY: as the caller promises.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) })?;
        }
    }
    Ok(())
}
