//! Reading what the user types, with line editing and a history that outlasts the process.

use std::{fs::DirBuilder, io::IsTerminal, os::unix::fs::DirBuilderExt, path::PathBuf};

use runstream::{Guardrail, Patterns};
use rustyline::{Cmd, DefaultEditor, KeyCode, KeyEvent, Modifiers, error::ReadlineError};

use crate::exit::{Exit, Outcome, note};

const REMEMBERED_LINES: usize = 1000;

/// The folder for what chats leave behind, which only its owner can open.
pub(super) fn state_folder() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_STATE_HOME").filter(|path| !path.is_empty());
    let base =
        named.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let folder = base?.join("runstream");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok().map(|()| folder)
}

pub(super) struct Editor {
    lines: DefaultEditor,
    history: Option<PathBuf>,
    /// The last line as it was typed.
    typed: String,
    secrets: Option<Patterns>,
}

impl Editor {
    pub(super) fn open(remembers: bool) -> Outcome<Self> {
        let settings = rustyline::Config::builder().history_ignore_space(true);
        let settings = settings.max_history_size(REMEMBERED_LINES).map_err(unreadable)?;
        let mut lines = DefaultEditor::with_config(settings.build()).map_err(unreadable)?;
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

    /// The next message that is not blank, or `None` when the user leaves.
    pub(super) fn read(&mut self) -> Outcome<Option<String>> {
        loop {
            match tokio::task::block_in_place(|| self.lines.readline("> ")) {
                Ok(line) if line.trim().is_empty() => {}
                Ok(line) => {
                    self.typed.clone_from(&line);
                    return Ok(Some(line.trim_start_matches('\u{feff}').trim().to_owned()));
                }
                Err(ReadlineError::Interrupted) => note("Ctrl-D or /exit ends the conversation."),
                Err(ReadlineError::Eof) => return Ok(None),
                Err(why) => return Err(unreadable(why)),
            }
        }
    }
}

fn unreadable(why: ReadlineError) -> Exit {
    Exit::Failed(format!("Cannot read standard input: {why}."))
}
