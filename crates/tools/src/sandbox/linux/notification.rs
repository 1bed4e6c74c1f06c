//! A system call that seccomp has stopped and handed to us. See seccomp_unotify(2).
#![expect(unsafe_code, reason = "its requests are ioctls")]

use std::{
    ffi::OsString,
    fs::{self, File},
    mem,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStringExt, fs::FileExt},
    },
    path::PathBuf,
};

use rustix::{
    fs::Mode,
    io::{Errno, Result},
};

use super::spawn::checked;
use crate::paths::MAX_PATH_BYTES;

pub(super) struct Notification<'a> {
    listener: &'a OwnedFd,
    raw: libc::seccomp_notif,
}

pub(super) enum Reply {
    /// It returns 0.
    Done,
    /// It returns this file, which is closed on exec or not.
    Opened(OwnedFd, bool),
    /// The kernel carries it out, with the command's own rights. The command may have changed the
    /// path since we read it, which is harmless: those rights cannot create anything.
    Proceed,
}

/// Has the kernel switch straight between the command and us, which it can since Linux 6.6.
pub(super) fn prefer_direct_wake_up(listener: &OwnedFd) {
    // SAFETY: this request takes a number, not a pointer.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, 1_u64) };
}

impl<'a> Notification<'a> {
    /// Fails if the caller has been killed or interrupted meanwhile.
    pub(super) fn receive(listener: &'a OwnedFd) -> Result<Self> {
        // SAFETY: zeros are a valid `seccomp_notif`, which is what this request fills.
        unsafe {
            let mut raw: libc::seccomp_notif = mem::zeroed();
            request(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut raw)?;
            Ok(Self { listener, raw })
        }
    }

    pub(super) fn number(&self) -> libc::c_long {
        self.raw.data.nr.into()
    }

    pub(super) fn arguments(&self) -> [u64; 6] {
        self.raw.data.args
    }

    /// A file of the caller's folder in our `/proc`.
    pub(super) fn own(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.raw.pid).into()
    }

    /// The path at this address of the caller's memory.
    pub(super) fn path(&self, address: u64) -> Result<PathBuf> {
        let mut bytes = vec![0; MAX_PATH_BYTES];
        let read = File::open(self.own("mem")).and_then(|it| it.read_at(&mut bytes, address));
        let read = read.map_err(|_| Errno::FAULT)?;
        let end = bytes[..read].iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?;
        bytes.truncate(end);
        // The caller still waits, so its id has not passed to another process.
        // SAFETY: this request reads an id.
        unsafe {
            request(self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.raw.id })
        }?;
        Ok(OsString::from_vec(bytes).into())
    }

    pub(super) fn umask(&self) -> Result<Mode> {
        let status = fs::read(self.own("status")).map_err(|_| Errno::SRCH)?;
        let status = String::from_utf8_lossy(&status);
        let mask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
        let mask = mask.and_then(|mask| u32::from_str_radix(mask.trim(), 8).ok());
        mask.map(Mode::from_raw_mode).ok_or(Errno::SRCH)
    }

    pub(super) fn reply(self, reply: Result<Reply>) {
        let mut response = libc::seccomp_notif_resp { id: self.raw.id, val: 0, error: 0, flags: 0 };
        let returned = reply.and_then(|reply| match reply {
            Reply::Done => Ok(0),
            Reply::Opened(file, closes_on_exec) => self.hand_over(file, closes_on_exec),
            Reply::Proceed => {
                response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
                Ok(0)
            }
        });
        match returned {
            Ok(value) => response.val = value.into(),
            Err(error) => response.error = -error.raw_os_error(),
        }
        // SAFETY: this request reads a `seccomp_notif_resp`. It fails only if the caller has gone.
        let _ = unsafe { request(self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// Our copy is closed before the caller goes on, or it could not run a program that it wrote.
    fn hand_over(&self, file: OwnedFd, closes_on_exec: bool) -> Result<i32> {
        let mut addition = libc::seccomp_notif_addfd {
            id: self.raw.id,
            flags: 0,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        unsafe { request(self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) }
    }
}

/// # Safety
///
/// `T` must be the type that the request takes.
unsafe fn request<T>(listener: &OwnedFd, request: libc::Ioctl, data: &mut T) -> Result<i32> {
    // SAFETY: as the caller promises.
    let returned = unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(data)) };
    checked(returned.into()).map(|_| returned)
}
