//! The last few lines of a stream of output.

use std::{collections::VecDeque, mem};

use crate::text::Filter;

pub(super) const LINES: usize = 5;
const LINE_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Recent {
    filter: Filter,
    whole: VecDeque<String>,
    line: String,
    /// After a carriage return the line stays until something is written over it.
    returned: bool,
}

impl Recent {
    pub(super) fn push(&mut self, text: &str) {
        self.filter.push(text, |c| match c {
            '\r' => self.returned = true,
            '\n' if self.line.trim().is_empty() => self.line.clear(),
            '\n' => {
                if self.whole.len() == LINES {
                    self.whole.pop_front();
                }
                self.whole.push_back(mem::take(&mut self.line));
            }
            c => {
                if mem::take(&mut self.returned) {
                    self.line.clear();
                }
                if self.line.len() >= LINE_BYTES {
                    let cut = self.line.ceil_char_boundary(LINE_BYTES / 2);
                    self.line.replace_range(..cut, "…");
                }
                self.line.push(c);
            }
        });
    }

    /// Up to `most` lines that are not blank, oldest first.
    pub(super) fn last(&self, most: usize) -> impl Iterator<Item = &str> {
        let open = Some(&self.line).filter(|line| !line.trim().is_empty());
        let count = self.whole.len() + usize::from(open.is_some());
        self.whole.iter().chain(open).skip(count.saturating_sub(most)).map(String::as_str)
    }
}
