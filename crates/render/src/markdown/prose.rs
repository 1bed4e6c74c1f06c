//! A paragraph or heading, finished a row at a time.

use std::mem;

use anstyle::Style;

use super::{inline, nest::Out};
use crate::text::{Line, Wrap};

/// How often the source is checked for a place to cut it.
const CHECK_BYTES: usize = 48;
/// How long emphasis, code or a link may stay open before its opening mark is taken for text.
const SPAN_BYTES: usize = 1024;
/// Text with no place to cut it is cut here all the same.
const MAX_BYTES: usize = 2048;

#[derive(Clone)]
pub(super) struct Prose {
    style: Style,
    /// Markdown that is not yet parsed.
    source: String,
    next_check: usize,
    /// Parsed text that does not yet fill a row.
    row: Line,
}

impl Prose {
    pub(super) fn new(style: Style) -> Self {
        Self { style, source: String::new(), next_check: CHECK_BYTES, row: Line::default() }
    }

    pub(super) fn begin_with(&mut self, start: Line) {
        self.row = start;
    }

    pub(super) fn push(&mut self, c: char, out: &mut Out<'_>) {
        let length = self.source.len();
        if length >= MAX_BYTES {
            self.parse(out);
        } else if length >= self.next_check && self.may_cut_before(c) {
            self.parse_if_closed(out);
        }
        self.source.push(c);
    }

    /// At a space, or between two letters of a script that may have no spaces.
    fn may_cut_before(&self, next: char) -> bool {
        let is_letter = |c: char| c >= '\u{e00}' && c.is_alphabetic();
        next == ' ' || (is_letter(next) && self.source.ends_with(is_letter))
    }

    /// A line end in the source is one on the screen, as in other chat interfaces.
    pub(super) fn end_line(&mut self, out: &mut Out<'_>) {
        self.source.truncate(self.source.trim_end_matches(' ').len());
        if self.source.ends_with(" \\") || self.source.ends_with(".\\") {
            self.source.pop();
        }
        if self.parse_if_closed(out) {
            self.end_row(out);
        } else {
            self.source.push(inline::BREAK);
        }
    }

    pub(super) fn finish(mut self, draft: bool, out: &mut Out<'_>) {
        if draft {
            self.source = inline::closed(&self.source);
        }
        self.parse(out);
        self.end_row(out);
    }

    fn parse_if_closed(&mut self, out: &mut Out<'_>) -> bool {
        let ready = self.source.len() >= SPAN_BYTES || inline::is_closed(&self.source);
        if ready {
            self.parse(out);
        } else {
            self.next_check = self.source.len() + CHECK_BYTES;
        }
        ready
    }

    fn parse(&mut self, out: &mut Out<'_>) {
        for (index, line) in
            inline::render(&self.source, self.style, out.color()).iter().enumerate()
        {
            if index > 0 {
                self.end_row(out);
            }
            self.row.append(line);
            let mut rows = self.row.wrap(out.room(), Wrap::Words);
            self.row = rows.pop().unwrap_or_default();
            rows.iter().for_each(|row| out.row(row));
            // Spaces and combining marks never fill a row.
            if self.row.text().len() > 2 * MAX_BYTES {
                self.end_row(out);
            }
        }
        self.source.clear();
        self.next_check = CHECK_BYTES;
    }

    fn end_row(&mut self, out: &mut Out<'_>) {
        let row = mem::take(&mut self.row).trim_end();
        if !row.is_empty() {
            out.row(&row);
        }
    }
}
