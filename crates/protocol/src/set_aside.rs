//! Taking what a provider refuses out of the model's view.

use serde::{Deserialize, Serialize};

use crate::{File, Message, Part, PartKind, Role};

/// A part of the conversation that the model no longer sees. A note takes its place. Messages are
/// counted from 0, in the model's view as it stood.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum SetAside {
    /// Files of one message, those in its tool results included.
    Files {
        /// The message.
        message: usize,
        /// Which of its files, counted from 0.
        files: Vec<usize>,
    },
    /// The text of one message, or the output of its tool results.
    Text {
        /// The message.
        message: usize,
    },
    /// The signatures, encrypted reasoning and other provider data of every message.
    ProviderData,
    /// Whole steps. System messages among them stay.
    Messages {
        /// The first message.
        start: usize,
        /// The message after the last.
        end: usize,
    },
    /// One that a newer version has added. This version never logs it.
    #[serde(other)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

const WHY: &str = "the model's provider did not accept";

impl SetAside {
    /// Changes the view. A place that the view does not have is passed over.
    pub fn apply(&self, view: &mut Vec<Message>) {
        match self {
            Self::Files { message, files } => {
                view.get_mut(*message).into_iter().for_each(|it| replace_files(it, files));
            }
            Self::Text { message } => view.get_mut(*message).into_iter().for_each(replace_text),
            Self::ProviderData => {
                view.iter_mut().flat_map(|it| &mut it.parts).for_each(|part| part.provider = None);
            }
            Self::Messages { start, end } if start < end && *end <= view.len() => {
                let note = format!("[Earlier messages were left out here: {WHY} them.]");
                replace_messages(view, *start..*end, Message::user(note));
            }
            Self::Messages { .. } | Self::Other => {}
        }
    }
}

/// Puts one message in place of a range, after the system messages in it.
pub(crate) fn replace_messages(
    view: &mut Vec<Message>,
    range: std::ops::Range<usize>,
    with: Message,
) {
    let systems = view[range.clone()].iter().filter(|old| old.role == Role::System);
    let replacement: Vec<_> = systems.cloned().chain([with]).collect();
    view.splice(range, replacement);
}

fn replace_files(message: &mut Message, which: &[usize]) {
    let mut numbers = 0..;
    let mut is_next_chosen = || numbers.next().is_some_and(|number| which.contains(&number));
    let note = |file: &File| format!("[The file {} was left out: {WHY} it.]", file.label());
    for part in &mut message.parts {
        match &mut part.kind {
            PartKind::File(file) if is_next_chosen() => *part = Part::text(note(file)),
            PartKind::ToolResult(result) => {
                for file in result.files.extract_if(.., |_| is_next_chosen()) {
                    result.output = format!("{}\n{}", result.output, note(&file)).trim().into();
                }
            }
            _ => {}
        }
    }
}

/// The note does not give the size, because a host folds logs without reading their large texts.
fn replace_text(message: &mut Message) {
    for part in &mut message.parts {
        let (what, text) = match &mut part.kind {
            PartKind::Text { text, sources } => {
                sources.clear();
                ("A text", text)
            }
            PartKind::ToolResult(result) => {
                ("The call has ended, and its result", &mut result.output)
            }
            _ => continue,
        };
        *text = format!("[{what} was left out: {WHY} it.]");
    }
}
