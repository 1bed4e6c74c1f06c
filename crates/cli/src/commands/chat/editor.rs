//! Reading what the user types, with line editing and a history that outlasts the process.

use std::{io::IsTerminal, path::PathBuf};

use runstream::{Guardrail, Patterns};
use rustyline::{
    Cmd, CompletionType, Context, Helper, KeyCode, KeyEvent, Modifiers, completion::Completer,
    error::ReadlineError, highlight::Highlighter, hint::Hinter, history::DefaultHistory,
    validate::Validator,
};

use super::line;
use crate::{
    exit::{Exit, Outcome, note},
    saved::state_folder,
};

const REMEMBERED_LINES: usize = 1000;

/// Has Tab complete a command's name.
struct Commands;

impl Completer for Commands {
    type Candidate = &'static str;

    fn complete(
        &self,
        typed: &str,
        at: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<&'static str>)> {
        Ok((0, line::names().filter(|name| at > 0 && name.starts_with(&typed[..at])).collect()))
    }
}

impl Hinter for Commands {
    type Hint = String;
}
impl Highlighter for Commands {}
impl Validator for Commands {}
impl Helper for Commands {}

pub(super) struct Editor {
    lines: rustyline::Editor<Commands, DefaultHistory>,
    history: Option<PathBuf>,
    /// The last line as it was typed.
    typed: String,
    secrets: Option<Patterns>,
}

impl Editor {
    pub(super) fn open(remembers: bool) -> Outcome<Self> {
        let settings = rustyline::Config::builder().history_ignore_space(true);
        let settings = settings.completion_type(CompletionType::List);
        let settings = settings.max_history_size(REMEMBERED_LINES).map_err(unreadable)?;
        let mut lines = rustyline::Editor::with_config(settings.build()).map_err(unreadable)?;
        lines.set_helper(Some(Commands));
        lines.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        let is_typed = remembers && std::io::stdin().is_terminal();
        let history = is_typed.then(state_folder).flatten().map(|folder| folder.join("history"));
        if let Some(path) = &history {
            // There is none before the first chat.
            let _ = lines.load_history(path);
        }
        let secrets = history.is_some().then(Patterns::secrets);
        Ok(Self { lines, history, typed: String::new(), secrets })
    }

    /// Adds the last line to the history, unless it holds a well-known secret.
    pub(super) fn remember(&mut self) {
        let line = std::mem::take(&mut self.typed);
        if let Some(mut scanner) = self.secrets.as_ref().and_then(Guardrail::scanner)
            && scanner.push(&line).unwrap_or_default() + &scanner.finish().unwrap_or_default()
                != line
        {
            return;
        }
        // A history that cannot be saved is no reason to end the conversation.
        let _ = self.lines.add_history_entry(line);
        if let Some(path) = &self.history {
            let _ = self.lines.append_history(path);
        }
    }

    /// The next line that is not blank, or `None` when the user leaves.
    pub(super) fn read(&mut self) -> Outcome<Option<String>> {
        loop {
            match tokio::task::block_in_place(|| self.lines.readline("> ")) {
                Ok(line) if line.trim().is_empty() => {}
                Ok(line) => {
                    self.typed.clone_from(&line);
                    return Ok(Some(line.trim_start_matches('\u{feff}').trim_end().to_owned()));
                }
                Err(ReadlineError::Interrupted) => note("Ctrl-D or /exit ends the conversation."),
                Err(ReadlineError::Eof) => return Ok(None),
                Err(why) => return Err(unreadable(why)),
            }
        }
    }

    /// One line, which begins as `text`. It is `None` if the user leaves it blank, or backs out.
    pub(super) fn ask(&mut self, prompt: &str, text: &str) -> Outcome<Option<String>> {
        match tokio::task::block_in_place(|| self.lines.readline_with_initial(prompt, (text, ""))) {
            Ok(line) => Ok(Some(line.trim().to_owned()).filter(|line| !line.is_empty())),
            Err(ReadlineError::Interrupted | ReadlineError::Eof) => Ok(None),
            Err(why) => Err(unreadable(why)),
        }
    }
}

fn unreadable(why: ReadlineError) -> Exit {
    Exit::Failed(format!("Cannot read standard input: {why}."))
}
