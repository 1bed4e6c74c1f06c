//! How many tokens a server really takes, which for a local one is a setting of its own.

mod probe;
mod size;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use runstream_protocol::Usage;
use tokio::time::Instant;

pub(crate) use self::{probe::Server, size::PromptSize};
use crate::endpoint::Endpoint;

/// A smaller figure is a misreading.
pub(crate) const SMALLEST_WINDOW: u64 = 256;
/// How soon a server is asked again, since it may have been restarted with another window.
const PROBE_INTERVAL: Duration = Duration::from_secs(60);

/// The window that has been learnt.
#[derive(Default)]
pub(crate) struct Window(Mutex<State>);

#[derive(Default)]
struct State {
    tokens: Option<u64>,
    next_probe: Option<Instant>,
}

impl Window {
    pub(crate) fn tokens(&self) -> Option<u64> {
        self.state().tokens
    }

    pub(crate) fn learn(&self, tokens: u64) {
        self.state().tokens = Some(tokens);
    }

    /// Asks the server, unless that was done lately. Whatever goes wrong, nothing is learnt.
    pub(crate) async fn probe(&self, server: Server, endpoint: &Endpoint) {
        if self.state().next_probe.is_some_and(|next| Instant::now() < next) {
            return;
        }
        let answer = server.window(endpoint).await;
        let mut state = self.state();
        state.tokens = answer.or(state.tokens);
        state.next_probe = Some(Instant::now() + PROBE_INTERVAL);
    }

    /// Forgets a window that a prompt which was taken has proved too small.
    pub(crate) fn confirm(&self, usage: &Usage) {
        self.state().tokens.take_if(|tokens| usage.input_tokens > *tokens);
    }

    /// The window, if a prompt of this size cannot fit it.
    pub(crate) fn too_small_for(&self, size: PromptSize) -> Option<u64> {
        self.tokens().filter(|window| size.likely > *window)
    }

    /// The window, if the usage shows that the server cut the prompt to fit it.
    ///
    /// A low count alone proves nothing, since some servers leave out what they had cached.
    pub(crate) fn cut(&self, size: PromptSize, usage: &Usage) -> Option<u64> {
        let read = usage.input_tokens;
        let Some(window) = self.tokens() else {
            // A prompt is cut to the window or to one token less, and windows are round numbers.
            let is_round = |it: &u64| it.is_multiple_of(1_024) || it.is_multiple_of(1_000);
            let window = [read, read.saturating_add(1)].into_iter().find(is_round)?;
            let was_cut = window >= 2_000
                && usage.cache_read_tokens < read
                && size.likely > window.saturating_add(window / 4);
            return was_cut.then(|| self.learn(window)).map(|()| window);
        };
        let is_nearly_full = size.likely > window / 4 * 3;
        // Ollama first drops whole messages, which leaves fewer tokens than the window holds.
        let is_short = read.saturating_add(usage.cache_read_tokens) < size.at_least;
        (is_nearly_full && (is_short || (window - 1..=window).contains(&read))).then_some(window)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
