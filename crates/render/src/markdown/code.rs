//! A code block, finished a line at a time.

use std::mem;

use super::{Highlighter, nest::Out, syntax};
use crate::text::{Line, Wrap, theme::PLAIN};

/// How much of an overlong line is gathered before it is wrapped.
const OVERFLOW_BYTES: usize = 2048;

#[derive(Clone, Default)]
pub(super) struct Code {
    /// Empty for an indented block.
    fence: String,
    indent: usize,
    highlighter: Highlighter,
    /// What is not yet drawn of a line that was too long to wait for.
    overflow: String,
}

impl Code {
    pub(super) fn fenced(line: &str) -> Option<Self> {
        let (fence, info) = syntax::fence(line)?;
        let language = info.split([' ', ',', ':', '{']).next().unwrap_or(info);
        let (indent, highlighter) = (syntax::indent(line), Highlighter::new(language));
        Some(Self { fence: fence.to_owned(), indent, highlighter, ..Self::default() })
    }

    pub(super) fn indented() -> Self {
        Self { indent: syntax::CODE_INDENT.len(), ..Self::default() }
    }

    pub(super) fn is_closed_by(&self, line: &str) -> bool {
        let closes =
            |(fence, info): (&str, &str)| fence.starts_with(&self.fence) && info.is_empty();
        !self.fence.is_empty()
            && syntax::indent(line) < self.indent + syntax::CODE_INDENT.len()
            && syntax::fence(line).is_some_and(closes)
    }

    pub(super) fn takes(&self, line: &str) -> bool {
        !self.fence.is_empty() || line.starts_with(syntax::CODE_INDENT) || line.trim().is_empty()
    }

    pub(super) fn line(&mut self, line: &str, whole: bool, out: &mut Out<'_>) {
        let line = syntax::dedent(line, self.indent);
        if self.fence.is_empty() && line.trim().is_empty() {
            return out.gap();
        }
        if whole {
            let line = self.highlighter.line(line, out.color());
            if out.has_bar() {
                draw(&line, false, out);
            } else {
                // Left for the terminal to wrap, so that a long command is copied as one line.
                out.row(&margin(out).join(&line));
            }
        } else {
            line.chars().for_each(|c| self.overflow(c, out));
        }
    }

    pub(super) fn overflow(&mut self, c: char, out: &mut Out<'_>) {
        if self.overflow.len() >= OVERFLOW_BYTES {
            let rest = draw(&Line::new(&self.overflow, PLAIN), true, out);
            self.overflow = rest.text().to_owned();
        }
        self.overflow.push(c);
    }

    pub(super) fn end_line(&mut self, out: &mut Out<'_>) {
        if !self.overflow.is_empty() {
            draw(&Line::new(&mem::take(&mut self.overflow), PLAIN), false, out);
        }
    }
}

/// Spaces alone, so that code can be copied.
fn margin(out: &Out<'_>) -> Line {
    Line::new(if out.room() < 12 { "" } else { "  " }, PLAIN)
}

/// Wraps and draws a line. If the line `goes_on`, its last row is returned instead of drawn.
fn draw(line: &Line, goes_on: bool, out: &mut Out<'_>) -> Line {
    let margin = margin(out);
    let mut rows = line.wrap(out.room() - margin.width(), Wrap::Anywhere);
    let rest = rows.pop_if(|row| goes_on && row.text().len() < OVERFLOW_BYTES / 2);
    rows.iter().for_each(|row| out.row(&margin.clone().join(row)));
    rest.unwrap_or_default()
}
