//! A command's output, and the notes under it.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use encoding_rs::UTF_8;
use runstream_agent::{ToolContext, ToolOutput};
use runstream_protocol::Level;

use crate::content::TextStream;

/// How much of the output's end is searched for the cause of a failure.
const KEPT_BYTES: usize = 8 * 1024;

/// Streams a command's output, and remembers only what the result's ending depends on.
pub(super) struct Output<'a> {
    context: &'a ToolContext,
    stream: TextStream,
    end: String,
}

impl<'a> Output<'a> {
    pub(super) fn new(context: &'a ToolContext) -> Self {
        Self { context, stream: TextStream::new(UTF_8), end: String::new() }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let text = self.stream.push(bytes);
        if !text.is_empty() {
            self.context.output(&text);
            self.end.push_str(&text);
            let old = self.end.len().saturating_sub(KEPT_BYTES);
            self.end.drain(..self.end.floor_char_boundary(old));
        }
    }

    pub(super) fn end(&self) -> &str {
        &self.end
    }

    /// Each of the `notes` goes to the model, and to the user as a `log` event.
    pub(super) fn finish(self, status: ExitStatus, notes: Vec<String>) -> ToolOutput {
        let cut_character = self.stream.finish();
        let last = self.end + &cut_character;
        let mut lines: Vec<_> = notes.iter().map(|note| format!("[{note}]")).collect();
        for note in notes {
            self.context.log(Level::Info, "The command may have been held back", note);
        }
        match (status.code(), status.signal()) {
            (Some(0), _) if !last.is_empty() => {}
            (Some(0), _) => lines.push("[no output; exit status 0]".to_owned()),
            (Some(code), _) => lines.push(format!("[exit status {code}]")),
            (None, signal) => lines.push(format!("[killed by signal {}]", signal.unwrap_or(0))),
        }
        let is_mid_line = !last.is_empty() && !last.ends_with('\n');
        let gap = if is_mid_line && !lines.is_empty() { "\n" } else { "" };
        ToolOutput::streamed(format!("{cut_character}{gap}{}", lines.join("\n")))
    }
}
