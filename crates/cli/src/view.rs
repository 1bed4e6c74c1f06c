//! The flags that say how a run is shown.

use clap::builder::{PathBufValueParser, TypedValueParser};
use runstream::{
    Event, EventKind, RenderOptions, StreamRenderer,
    internal::{Display, FileSaver, Watcher, check_files_folder},
};

use crate::exit::{Exit, Outcome};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct View {
    /// Show tool calls without their output
    #[arg(long)]
    hide_tool_output: bool,
    /// Leave out the model's thinking
    #[arg(long)]
    hide_reasoning: bool,
    /// Where to save images that the model makes [default: the temporary folder]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    #[arg(value_parser = PathBufValueParser::new().try_map(check_files_folder))]
    save_files: Option<std::path::PathBuf>,
    #[arg(skip)]
    saver: FileSaver,
}

impl View {
    pub(crate) fn options(&self) -> RenderOptions {
        RenderOptions::new()
            .show_tool_output(!self.hide_tool_output)
            .show_reasoning(!self.hide_reasoning)
    }

    /// For a command that handles Ctrl-C. `allowed` holds the rules given by `--allow`.
    pub(crate) fn watcher(&self, json: bool, allowed: &[String]) -> Watcher {
        let rendered = || Box::new(StreamRenderer::stdio(self.options().hide_cursor(true)));
        let mut watcher =
            Watcher::new(if json { Display::Json } else { Display::Rendered(rendered()) });
        watcher.allow_flag = Some("--allow");
        watcher.allowed = allowed.to_vec();
        watcher.mutes_keys = true;
        watcher.files = self.saver();
        watcher
    }

    pub(crate) fn saver(&self) -> FileSaver {
        let mut saver = self.saver.clone();
        saver.folder.clone_from(&self.save_files);
        saver
    }

    /// A run whose file could not be saved has not done its job, though it has completed.
    pub(crate) fn check_files_were_saved(&self) -> Outcome {
        if self.saver.has_lost_a_file() { Err(Exit::FailedAsShown) } else { Ok(()) }
    }
}

/// A stored run pauses for each request and resumes with each answer, which is no news to whoever
/// is being asked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pauses {
    Shown,
    Hidden,
    /// The next resumption ends a pause that was hidden.
    Hiding,
}

impl Pauses {
    pub(crate) fn hides(&mut self, event: &Event) -> bool {
        *self = match (*self, &event.kind) {
            (Self::Hidden, EventKind::RunPaused { .. }) => Self::Hiding,
            (Self::Hiding, EventKind::RunResumed { .. }) => Self::Hidden,
            _ => return false,
        };
        true
    }
}
