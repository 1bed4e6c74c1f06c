//! The difference that an edit makes.

use std::time::Duration;

use anstyle::Style;
use similar::{ChangeTag, TextDiff};

use crate::text::theme::{GREEN, PLAIN, RED};

/// After this the diff is still right, but may be longer than it need be.
const PATIENCE: Duration = Duration::from_millis(100);

pub(crate) struct Change<'a> {
    /// `+`, `-` or a space.
    pub(crate) sign: char,
    /// Without its `\n`.
    pub(crate) text: &'a str,
}

impl Change<'_> {
    pub(crate) fn style(&self) -> Style {
        match self.sign {
            '+' => GREEN,
            '-' => RED,
            _ => PLAIN,
        }
    }
}

/// Every line of both texts. A final `\n` that only one of them has shows as an empty line.
pub(crate) fn changes<'a>(old: &'a str, new: &'a str) -> Vec<Change<'a>> {
    let ends_line = |text: &str| text.is_empty() || text.ends_with('\n');
    let whole_lines = ends_line(old) && ends_line(new);
    let lines = |text: &'a str| -> Vec<&'a str> {
        match whole_lines || text.is_empty() {
            true => text.split_terminator('\n').collect(),
            false => text.split('\n').collect(),
        }
    };
    let (old, new) = (lines(old), lines(new));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old, &new);
    let changes = diff.ops().iter().flat_map(|op| op.iter_changes(&old, &new));
    changes
        .map(|change| {
            let sign = match change.tag() {
                ChangeTag::Insert => '+',
                ChangeTag::Delete => '-',
                ChangeTag::Equal => ' ',
            };
            Change { sign, text: change.value() }
        })
        .collect()
}
