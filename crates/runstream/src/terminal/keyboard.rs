//! Reading from the terminal in a way that can be abandoned without stealing a later line.

use std::{
    io::{self, IsTerminal},
    os::fd::AsFd,
};

use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};
use tokio::net::unix::pipe::Receiver;

/// Standard input, when a person is at it and can see standard error.
pub(super) struct Keyboard(());

impl Keyboard {
    pub(super) fn open() -> Option<Self> {
        (io::stdin().is_terminal() && io::stderr().is_terminal()).then_some(Self(()))
    }

    /// Drops what was typed ahead, which was not meant for a question that nobody had seen.
    pub(super) fn discard_typed(&self) {
        let _ = termios::tcflush(io::stdin(), QueueSelector::IFlush);
    }

    /// One line without its end, or `None` at the end of input.
    pub(super) async fn line(&self) -> Option<String> {
        // It is only waited on, so the terminal stays in blocking mode, as the shell expects.
        let input = io::stdin().as_fd().try_clone_to_owned().ok()?;
        Receiver::from_owned_fd_unchecked(input).ok()?.readable().await.ok()?;
        // A terminal hands over a whole line at once, and none is longer than this.
        let mut line = [0; 4096];
        let length = rustix::io::read(io::stdin(), &mut line).ok().filter(|length| *length > 0)?;
        Some(String::from_utf8_lossy(&line[..length]).trim_end_matches(['\r', '\n']).into())
    }

    /// Keeps typed keys from being shown, where they would move a live view, until it is dropped.
    pub(super) fn mute(&self) -> Option<Muted> {
        let before = termios::tcgetattr(io::stdin()).ok()?;
        // A background job that changed the terminal would be stopped for it.
        let in_front = termios::tcgetpgrp(io::stdin()).ok()? == rustix::process::getpgrp();
        let mut muted = in_front.then(|| before.clone())?;
        muted.local_modes -= LocalModes::ECHO;
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &muted).ok()?;
        Some(Muted(before))
    }
}

pub(super) struct Muted(Termios);

impl Drop for Muted {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
