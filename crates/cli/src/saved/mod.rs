//! Conversations that outlast the process. Each has files of its own, so that no two processes share any:
//!
//! - `.db` is a store with one session. A conversation has one once it has been in `chat` or continued.
//! - `.jsonl` is the log of a turn that `run` took. It moves into the store when that is next opened.
//! - `.title` has the title, and was last written when the conversation was last used.

mod store;
mod turn_log;

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use runstream::{Event, EventKind};

pub(crate) use self::{store::Saved, turn_log::TurnLog};
use crate::exit::{Exit, Outcome};

const STORE: &str = "db";
const TURN: &str = "jsonl";
const TITLE: &str = "title";
const TITLE_CHARS: usize = 80;
/// Of the runs that were never continued, each agent keeps this many in each folder.
const KEPT_RUNS: usize = 100;

/// The folder for what commands leave behind, which only its owner can open.
pub(crate) fn state_folder() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_STATE_HOME").filter(|path| !path.is_empty());
    let base =
        named.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let folder = base?.join("runstream");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok().map(|()| folder)
}

/// Holds a folder `@AGENT` for each agent that has had a conversation in the current folder.
fn folder_here() -> io::Result<PathBuf> {
    let state =
        state_folder().ok_or_else(|| io::Error::other("There is no folder to keep it in."))?;
    let here = std::env::current_dir()?;
    Ok(state.join("chats").join(here.strip_prefix("/").unwrap_or(&here)))
}

fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The files of one conversation in the current folder.
#[derive(Clone, PartialEq)]
pub(crate) struct Entry {
    pub(crate) agent: String,
    folder: PathBuf,
    /// When it began, in microseconds.
    number: u128,
}

impl Entry {
    pub(crate) fn create(agent: &str) -> io::Result<Self> {
        let folder = folder_here()?.join(format!("@{agent}"));
        fs::create_dir_all(&folder)?;
        let number = UNIX_EPOCH.elapsed().map_err(io::Error::other)?.as_micros();
        Ok(Self { agent: agent.into(), folder, number })
    }

    /// An agent's, the most recently used first.
    pub(crate) fn all(agent: &str) -> Vec<Self> {
        let Ok(folder) = folder_here().map(|here| here.join(format!("@{agent}"))) else {
            return Vec::new();
        };
        let has_turns = |path: &PathBuf| {
            path.extension().is_some_and(|it| it == STORE || it == TURN)
                && path.metadata().is_ok_and(|file| file.len() > 0)
        };
        let numbers = list(&folder).filter(has_turns);
        let numbers = numbers.filter_map(|path| path.file_stem()?.to_str()?.parse().ok());
        let entry = |number| Self { agent: agent.into(), folder: folder.clone(), number };
        let mut entries: Vec<_> = numbers.map(entry).collect();
        entries.sort_by_cached_key(|it| std::cmp::Reverse((it.last_used(), it.number)));
        entries.dedup();
        entries
    }

    pub(crate) fn latest(agent: &str) -> Outcome<Self> {
        Self::all(agent).into_iter().next().ok_or_else(|| {
            Exit::misused(format!("No conversation with `{agent}` was saved in this folder."))
        })
    }

    /// Of any agent.
    pub(crate) fn find(id: &str) -> Outcome<Self> {
        let folders = folder_here().into_iter().flat_map(|here| list(&here));
        let agents =
            folders.filter_map(|it| Some(it.file_name()?.to_str()?.strip_prefix('@')?.to_owned()));
        agents.flat_map(|agent| Self::all(&agent)).find(|entry| entry.id() == id).ok_or_else(|| {
            Exit::misused(format!(
                "No conversation `{id}` was saved in this folder. `runstream chat --resume` lists \
                 those that were. For a session on a server, add --server."
            ))
        })
    }

    pub(crate) fn id(&self) -> String {
        format!("{:x}", self.number)
    }

    pub(crate) fn title(&self) -> Option<String> {
        fs::read_to_string(self.file(TITLE)).ok().filter(|title| !title.is_empty())
    }

    pub(crate) fn last_used(&self) -> SystemTime {
        let modified = |kind| self.file(kind).metadata().and_then(|it| it.modified()).ok();
        [TITLE, TURN, STORE].into_iter().find_map(modified).unwrap_or(UNIX_EPOCH)
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{:020}.{extension}", self.number))
    }

    /// A conversation with no title is still found, so a failure is passed over.
    fn set_title(&self, title: &str) {
        let _ = fs::write(self.file(TITLE), title);
    }

    /// Notes the start of a turn. The title comes from input that guardrails have passed.
    fn note(&self, event: &Event) {
        if let EventKind::RunStarted { input, .. } = &event.kind {
            let text = input.last().map(|message| message.typed_text()).unwrap_or_default();
            let words = text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
            let title = self.title().unwrap_or_else(|| words.take(TITLE_CHARS).collect());
            self.set_title(title.trim_end());
        }
    }

    /// Deletes the oldest of the agent's runs that were never continued.
    fn prune(&self) {
        let runs = Self::all(&self.agent).into_iter().filter(|it| !it.file(STORE).exists());
        for old in runs.skip(KEPT_RUNS - 1) {
            let _ = fs::remove_file(old.file(TURN)).and_then(|()| fs::remove_file(old.file(TITLE)));
        }
    }
}
