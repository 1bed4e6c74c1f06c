//! Looking back: at a conversation's last turn, and at other conversations.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use runstream::{EventKind, Message, Parent, RunId, RunInfo, RunStatus, SessionQuery};

use super::{
    conversation::{Conversation, Place},
    editor::Editor,
};
use crate::{
    exit::{Exit, Outcome, note},
    saved::Entry,
};

const NO_MESSAGE: &str = "The conversation has no message yet.";
/// How many conversations are listed at once.
const LISTED: usize = 15;
/// How many lines of the last answer are shown again when a conversation is continued.
const RECAP_LINES: usize = 6;

/// A turn that began with a message.
#[derive(Clone)]
pub(super) struct PastTurn {
    pub(super) parent: Parent,
    /// As guardrails left it.
    pub(super) input: Vec<Message>,
    pub(super) output: Option<String>,
    /// A later `/compact` summarised it.
    pub(super) is_compacted: bool,
}

impl PastTurn {
    pub(super) fn recap(&self) -> String {
        let asked = self.input.last().map(Message::typed_text).unwrap_or_default();
        let answer = self.output.as_deref().unwrap_or_default().trim();
        let mut rows = vec![row(&format!("│ > {asked}"))];
        rows.extend(answer.lines().take(RECAP_LINES).map(|line| row(&format!("│ {line}"))));
        rows.extend(answer.lines().nth(RECAP_LINES).map(|_| "│ …".into()));
        rows.join("\n") + "\n"
    }
}

fn columns() -> usize {
    let size = rustix::termios::tcgetwinsize(std::io::stderr()).ok();
    size.map(|size| size.ws_col.into()).filter(|columns| *columns > 1).unwrap_or(200)
}

/// The start of a text, to fill about one row of the window.
pub(super) fn row(text: &str) -> String {
    let start: String =
        text.lines().next().unwrap_or_default().chars().take(columns() - 2).collect();
    if start.len() < text.len() { start + "…" } else { start }
}

/// A conversation that can be picked.
pub(super) struct Other {
    id: String,
    title: Option<String>,
    last_used: SystemTime,
}

impl Conversation {
    /// The last one on the conversation's branch. Summaries that came after it are passed over.
    pub(super) async fn last_turn(&self) -> Outcome<PastTurn> {
        let mut last = if let Place::Memory(_, last) = &self.place { last.clone() } else { None };
        let mut next = self.stored_session().await?.and_then(|session| session.head);
        let mut is_compacted = false;
        while let Some(id) = next.take() {
            match self.origin(&id).await? {
                (run, Some(input)) => {
                    last = Some(PastTurn {
                        parent: run.parent.into(),
                        input,
                        output: run.output,
                        is_compacted,
                    });
                }
                (run, None) => {
                    is_compacted |= run.status == RunStatus::Completed;
                    next = run.parent;
                }
            }
        }
        match last {
            None => Err(Exit::misused(NO_MESSAGE)),
            Some(last) if last.input.is_empty() => {
                Err(Exit::misused("The last message was blocked. Send another."))
            }
            Some(last) => Ok(last),
        }
    }

    /// A stored run, and unless it is a compaction, its input.
    async fn origin(&self, id: &RunId) -> Outcome<(RunInfo, Option<Vec<Message>>)> {
        let (run, first) = match &self.place {
            Place::File(_, Some(saved)) => {
                let (run, reader) = (saved.tenant.run(id).await?, saved.tenant.read(id, 0).await?);
                let first = if run.last_seq > 0 { reader.into_events().next().await } else { None };
                (run, first.transpose()?)
            }
            Place::Server { client, .. } => {
                let run = client.run(id).await?;
                let first = if run.last_seq > 0 { client.attach(id).next().await } else { None };
                (run, first.transpose()?)
            }
            Place::File(_, None) | Place::Memory(..) => return Err(Exit::misused(NO_MESSAGE)),
        };
        Ok(match first.map(|event| event.kind) {
            Some(EventKind::RunStarted { input, options, .. }) if !options.compact => {
                (run, Some(input))
            }
            _ => (run, None),
        })
    }

    /// The agent's other conversations, the latest first: the one with this id, or else those that
    /// have these words.
    pub(super) async fn others(&self, words: &str) -> Outcome<Vec<Other>> {
        let (mut found, current): (Vec<_>, _) = match &self.place {
            Place::Memory(..) => {
                return Err(Exit::misused("This chat saves nothing, so it opens nothing saved."));
            }
            Place::File(_, saved) => {
                let describe =
                    |it: Entry| Other { id: it.id(), title: it.title(), last_used: it.last_used() };
                let all = Entry::all(&self.agent).into_iter().map(describe);
                let fits = |other: &Other| {
                    let title = other.title.as_deref().unwrap_or_default().to_lowercase();
                    other.id == words
                        || words.to_lowercase().split_whitespace().all(|it| title.contains(it))
                };
                (all.filter(fits).collect(), saved.as_ref().map(|saved| saved.entry.id()))
            }
            Place::Server { client, session, .. } => {
                let mut query = SessionQuery::default();
                query.agent = Some(self.agent.clone());
                query.q = (!words.is_empty()).then(|| words.into());
                let named =
                    if words.is_empty() { None } else { client.session(&words.into()).await.ok() };
                let sessions = match named.filter(|session| session.agent == self.agent) {
                    Some(named) => vec![named],
                    None => client.sessions(&query).await?.data,
                };
                let found = sessions.into_iter().map(|it| Other {
                    last_used: UNIX_EPOCH
                        + Duration::from_millis(it.updated_at.unix_millis() as u64),
                    id: it.id.to_string(),
                    title: it.title,
                });
                (found.collect(), session.as_ref().map(ToString::to_string))
            }
        };
        found.retain(|other| Some(&other.id) != current.as_ref());
        Ok(found)
    }
}

/// Has the user choose, unless `words` is the id of one.
pub(super) fn pick(all: &[Other], words: &str, editor: &mut Editor) -> Outcome<Option<String>> {
    if all.iter().any(|other| other.id == words) {
        return Ok(Some(words.into()));
    } else if all.is_empty() {
        let which = if words.is_empty() { "to go back to" } else { "with those words" };
        note(format_args!("There is no other conversation {which}."));
        return Ok(None);
    }
    let shown = &all[..all.len().min(LISTED)];
    for (number, Other { id, title, last_used }) in (1..).zip(shown) {
        let (start, title) = (format!("{number:3}  {:>8}  ", age(*last_used)), title.as_deref());
        // In a narrow window the title says more than the id does.
        let has_room = columns() >= start.len() + id.len() + 40;
        let id = if has_room { format!("{id}  ") } else { String::new() };
        note(row(&format!("{start}{id}{}", title.unwrap_or("(no title)"))));
    }
    if all.len() > shown.len() {
        note("There are more. /resume WORDS searches them.");
    }
    while let Some(answer) = editor.ask("Which one? (Enter for none) ", "")? {
        match answer.parse().ok().and_then(|number: usize| shown.get(number.checked_sub(1)?)) {
            Some(chosen) => return Ok(Some(chosen.id.clone())),
            None => note(format_args!("Type a number from 1 to {}.", shown.len())),
        }
    }
    Ok(None)
}

fn age(time: SystemTime) -> String {
    match time.elapsed().unwrap_or_default().as_secs() / 60 {
        0 => "just now".into(),
        minutes @ ..60 => format!("{minutes}m ago"),
        minutes @ ..1440 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}
