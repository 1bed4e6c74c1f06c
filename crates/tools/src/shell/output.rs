//! A command's output, and the notes under it.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use encoding_rs::UTF_8;
use runstream_agent::{ToolContext, ToolOutput};
use runstream_protocol::Level;

use crate::content::TextStream;

/// How much of the output's end is searched for the cause of a failure.
const KEPT_BYTES: usize = 8 * 1024;

/// Takes each piece of a command's output.
pub(super) type Sink<'a> = &'a (dyn Fn(&str) + Sync);

/// Passes a command's output on, and remembers only what the result's ending depends on.
pub(super) struct Output<'a> {
    sink: Sink<'a>,
    stream: TextStream,
    end: String,
}

/// How a command ended.
pub(super) struct Exit {
    status: ExitStatus,
    /// What may have held it back.
    notes: Vec<String>,
    last_character: Option<char>,
}

impl<'a> Output<'a> {
    pub(super) fn new(sink: Sink<'a>) -> Self {
        Self { sink, stream: TextStream::new(UTF_8), end: String::new() }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let text = self.stream.push(bytes);
        if !text.is_empty() {
            (self.sink)(&text);
            self.end.push_str(&text);
            let old = self.end.len().saturating_sub(KEPT_BYTES);
            self.end.drain(..self.end.floor_char_boundary(old));
        }
    }

    pub(super) fn end(&self) -> &str {
        &self.end
    }

    pub(super) fn finish(self, status: ExitStatus, notes: Vec<String>) -> Exit {
        let cut_character = self.stream.finish();
        if !cut_character.is_empty() {
            (self.sink)(&cut_character);
        }
        Exit { status, notes, last_character: (self.end + &cut_character).chars().next_back() }
    }
}

impl Exit {
    pub(super) fn status(&self) -> String {
        match (self.status.code(), self.status.signal()) {
            (Some(code), _) => format!("exit status {code}"),
            (None, signal) => format!("killed by signal {}", signal.unwrap_or(0)),
        }
    }

    /// Each note as a line for the model. The user gets it as a `log` event.
    pub(super) fn report_notes(&self, context: &ToolContext) -> Vec<String> {
        for note in &self.notes {
            context.log(Level::Info, "The command may have been held back", note);
        }
        self.notes.iter().map(|note| format!("[{note}]")).collect()
    }

    /// For a call that has streamed the output.
    pub(super) fn into_result(self, context: &ToolContext) -> ToolOutput {
        let mut lines = self.report_notes(context);
        match (self.status.success(), self.last_character) {
            (true, Some(_)) => {}
            (true, None) => lines.push("[no output; exit status 0]".to_owned()),
            (false, _) => lines.push(format!("[{}]", self.status())),
        }
        let is_mid_line = self.last_character.is_some_and(|last| last != '\n');
        let gap = if is_mid_line && !lines.is_empty() { "\n" } else { "" };
        ToolOutput::streamed(format!("{gap}{}", lines.join("\n")))
    }
}
