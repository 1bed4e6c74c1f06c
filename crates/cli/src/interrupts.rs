//! Ctrl-C and its kin.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use runstream::CancellationToken;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::{CANCELLED, Exit, Outcome};

/// A second signal sooner than this is an echo of the first, not impatience.
const PATIENCE: Duration = Duration::from_secs(1);

/// Turns a signal into a cancel of the work in hand. With none in hand, or if that work does not
/// stop and the user insists, the process ends at once.
pub(crate) struct Interrupts(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    work: Option<CancellationToken>,
    cancelled_at: Option<Instant>,
    must_quit: bool,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Interrupts {
    pub(crate) fn listen() -> Outcome<Self> {
        let state = Arc::<Mutex<State>>::default();
        let terminal = tcgetattr(io::stdin()).ok();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            if kind == SignalKind::hangup() && !io::stderr().is_terminal() {
                // `nohup` has asked for it to be ignored.
                continue;
            }
            let listening =
                signal(kind).map_err(|why| format!("Cannot listen for signals: {why}."));
            let mut signals = listening.map_err(Exit::Failed)?;
            let (state, terminal) = (state.clone(), terminal.clone());
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    if !lock(&state).cancel(kind) {
                        quit(terminal.as_ref());
                    }
                }
            });
        }
        Ok(Self(state))
    }

    /// Does `work` with a token that a signal cancels.
    pub(crate) async fn guard<T>(&self, work: impl AsyncFnOnce(CancellationToken) -> T) -> T {
        let token = CancellationToken::new();
        lock(&self.0).work = Some(token.clone());
        let result = work(token).await;
        let mut state = lock(&self.0);
        (state.work, state.cancelled_at) = (None, None);
        result
    }

    /// Whether a signal has asked for more than a stop of the work in hand.
    pub(crate) fn must_quit(&self) -> bool {
        lock(&self.0).must_quit
    }
}

impl State {
    /// Says whether there is still reason to wait for the work to stop.
    fn cancel(&mut self, kind: SignalKind) -> bool {
        self.must_quit |= kind != SignalKind::interrupt();
        let Some(work) = &self.work else { return false };
        work.cancel();
        self.cancelled_at.get_or_insert_with(Instant::now).elapsed() < PATIENCE
    }
}

/// Shell commands and MCP servers end with the process.
fn quit(terminal: Option<&Termios>) -> ! {
    const SHOW_CURSOR_END_PASTE_MODE: &[u8] = b"\x1b[?25h\x1b[?2004l\n";
    if let Some(settings) = terminal {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, settings);
    }
    if io::stderr().is_terminal() {
        let _ = io::stderr().write_all(SHOW_CURSOR_END_PASTE_MODE);
    }
    std::process::exit(CANCELLED.into())
}
