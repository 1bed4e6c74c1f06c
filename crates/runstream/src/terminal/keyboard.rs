//! Reading from the terminal in a way that can be abandoned without stealing a later line.

use std::{
    fs::File,
    io::{self, IsTerminal},
    os::fd::{AsFd, OwnedFd},
};

use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};
use tokio::net::unix::pipe::Receiver;

/// The terminal's input, when a person is at it and can see standard error.
pub(super) struct Keyboard(OwnedFd);

impl Keyboard {
    pub(super) fn open() -> Option<Self> {
        if !io::stderr().is_terminal() {
            return None;
        }
        if io::stdin().is_terminal() {
            return io::stdin().as_fd().try_clone_to_owned().ok().map(Self);
        }
        Some(Self(File::open("/dev/tty").ok()?.into())).filter(Self::is_in_front)
    }

    /// A background job that read or changed the terminal would be stopped for it.
    fn is_in_front(&self) -> bool {
        termios::tcgetpgrp(&self.0) == Ok(rustix::process::getpgrp())
    }

    pub(super) fn columns(&self) -> usize {
        let size = termios::tcgetwinsize(&self.0).ok().filter(|size| size.ws_col > 0);
        size.map_or(80, |size| size.ws_col.into())
    }

    /// Drops what was typed ahead, which was not meant for a question that nobody had seen.
    pub(super) fn discard_typed(&self) {
        let _ = termios::tcflush(&self.0, QueueSelector::IFlush);
    }

    /// One line without its end, or `None` at the end of input.
    pub(super) async fn line(&self) -> Option<String> {
        // It is only waited on, so the terminal stays in blocking mode, as the shell expects.
        let input = self.0.try_clone().ok()?;
        Receiver::from_owned_fd_unchecked(input).ok()?.readable().await.ok()?;
        // A terminal hands over a whole line at once, and none is longer than this.
        let mut line = [0; 4096];
        let length = rustix::io::read(&self.0, &mut line).ok().filter(|length| *length > 0)?;
        Some(without_keys(String::from_utf8_lossy(&line[..length]).trim_end_matches(['\r', '\n'])))
    }

    /// Keeps typed keys from being shown, where they would move a live view, until it is dropped.
    pub(super) fn mute(&self) -> Option<Muted<'_>> {
        let before = termios::tcgetattr(&self.0).ok().filter(|_| self.is_in_front())?;
        let mut muted = before.clone();
        muted.local_modes -= LocalModes::ECHO;
        termios::tcsetattr(&self.0, OptionalActions::Now, &muted).ok()?;
        Some(Muted(self, before))
    }
}

/// Drops what arrows and other editing keys send, which a terminal in line mode passes on as text.
fn without_keys(line: &str) -> String {
    // `ESC O` and a letter is a key only in input, so it is respelt as the sequence it stands for.
    crate::sanitize(&line.replace("\x1bO", "\x1b[")).to_string()
}

pub(super) struct Muted<'a>(&'a Keyboard, Termios);

impl Drop for Muted<'_> {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(&self.0.0, OptionalActions::Now, &self.1);
    }
}
