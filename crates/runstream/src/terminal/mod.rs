//! Showing a run on the process's own terminal, and asking there.

mod files;
mod form;
mod keyboard;
mod prompt;
mod watcher;

pub use files::{FileSaver, check_files_folder};
pub use form::open_in_browser;
pub use prompt::{ask_or_refuse, read_choice};
pub use watcher::{Display, Followed, Watcher};

use crate::{Agent, AskMode, Input, RenderOptions, Response, Run, RunError, StreamRenderer};

/// Runs an agent on a prompt or a conversation, shows the run as it happens, and gives its response.
///
/// A call that needs approval is put to the user if there is a terminal, and is otherwise denied.
/// If standard output is piped, it gets only the answer; see [`StreamRenderer::stdio`].
pub async fn run_live(agent: &Agent, conversation: impl Into<Input>) -> Result<Response, RunError> {
    let request = runstream_agent::next_turn(conversation.into()).ask(AskMode::Wait);
    watch(agent.start(request), RenderOptions::default()).await
}

/// As [`run_live`], for a run that is started some other way, such as by a
/// [`Session`](crate::Session). To be asked about calls, start it with [`AskMode::Wait`]; a run
/// that would pause does so here too. If the output is closed, the run is cancelled.
pub async fn watch(mut run: Run, options: RenderOptions) -> Result<Response, RunError> {
    let display = Display::Rendered(Box::new(StreamRenderer::stdio(options)));
    // The run's outcome is what the caller asked for, and it shows a cancel.
    let _ = Watcher::new(display).follow(&mut run).await;
    run.finish().await
}
