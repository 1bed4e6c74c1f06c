use std::{fmt::Write, iter, ops::Range};

use anstyle::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{is_unsafe, theme::DIM};

const TAB_STOP: usize = 4;

/// Where a line that is too long may be broken.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wrap {
    /// At spaces, which are then dropped, and between wide characters.
    Words,
    /// At the last column, losing nothing.
    Anywhere,
}

/// Styled text on one line. It cannot hold a control character, and all that is drawn is a `Line`.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Line {
    text: String,
    /// Each style, with the offset where it ends.
    styles: Vec<(usize, Style)>,
    /// An offset that is known to be at a tab stop.
    tab_stop: usize,
}

impl Line {
    pub(crate) fn new(text: &str, style: Style) -> Self {
        Self::default().with(text, style)
    }

    pub(crate) fn with(mut self, text: &str, style: Style) -> Self {
        self.push(text, style);
        self
    }

    pub(crate) fn join(mut self, other: &Self) -> Self {
        self.append(other);
        self
    }

    pub(crate) fn push(&mut self, text: &str, style: Style) {
        for c in text.chars() {
            match c {
                '\t' => {
                    let spaces = TAB_STOP - width(&self.text[self.tab_stop..]) % TAB_STOP;
                    self.text.extend(iter::repeat_n(' ', spaces));
                    self.tab_stop = self.text.len();
                }
                '\n' => self.text.push(' '),
                c if is_unsafe(c) => {}
                c => self.text.push(c),
            }
        }
        self.end_style(style);
    }

    pub(crate) fn append(&mut self, other: &Self) {
        self.append_part(other, 0..other.text.len());
    }

    fn append_part(&mut self, other: &Self, mut part: Range<usize>) {
        let first = other.styles.partition_point(|(end, _)| *end <= part.start);
        for &(end, style) in &other.styles[first..] {
            if part.is_empty() {
                break;
            }
            self.text.push_str(&other.text[part.start..end.min(part.end)]);
            self.end_style(style);
            part.start = end;
        }
    }

    fn end_style(&mut self, style: Style) {
        let end = self.text.len();
        match self.styles.last_mut() {
            Some(last) if last.1 == style || last.0 == end => last.0 = end,
            None if end == 0 => {}
            _ => self.styles.push((end, style)),
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(crate) fn width(&self) -> usize {
        width(&self.text)
    }

    /// Whether terminals agree on the width, as they do not for emoji and combining marks.
    pub(crate) fn has_sure_width(&self) -> bool {
        let is_east_asian = |c| matches!(c, '\u{3000}'..='\u{d7a3}' | '\u{ff01}'..='\u{ff60}');
        self.text.is_ascii() || self.text.chars().all(|c| c.width() == Some(1) || is_east_asian(c))
    }

    fn slice(&self, part: Range<usize>) -> Self {
        let mut line = Self::default();
        line.append_part(self, part);
        line
    }

    pub(crate) fn trim_end(mut self) -> Self {
        let end = self.text.trim_end_matches(' ').len();
        self.text.truncate(end);
        let kept = self.styles.partition_point(|style| style.0 < end) + usize::from(end > 0);
        self.styles.truncate(kept);
        if let Some(last) = self.styles.last_mut() {
            last.0 = end;
        }
        self.tab_stop = self.tab_stop.min(end);
        self
    }

    pub(crate) fn dimmed(mut self) -> Self {
        for (_, style) in &mut self.styles {
            *style =
                style.fg_color(None).effects(style.get_effects().remove(anstyle::Effects::BOLD));
            *style = style.dimmed();
        }
        self
    }

    /// The start of the line, with an ellipsis if it is wider than `room`.
    pub(crate) fn clip(self, room: usize) -> Self {
        if self.fitting(room) == self.text.len() {
            return self;
        }
        self.slice(0..self.fitting(room.saturating_sub(1))).with(&"…"[..room.min(1) * 3], DIM)
    }

    fn fitting(&self, room: usize) -> usize {
        let mut used = 0;
        let over = graphemes(&self.text).find(|&(_, _, width)| {
            used += width;
            used > room
        });
        over.map_or(self.text.len(), |(at, ..)| at)
    }

    /// As much of the end of the line as fits in `room`.
    pub(crate) fn keep_end(self, room: usize) -> Self {
        let mut left = self.width();
        if left <= room {
            return self;
        }
        let start = graphemes(&self.text).find(|&(_, _, width)| {
            let fits = left <= room;
            left -= width;
            fits
        });
        start.map_or_else(Self::default, |(at, ..)| self.slice(at..self.text.len()))
    }

    /// At least one row. Rows keep their trailing spaces, which may stick out of `room`.
    pub(crate) fn wrap(&self, room: usize, wrap: Wrap) -> Vec<Self> {
        let by_words = wrap == Wrap::Words;
        let mut rows = Vec::new();
        let (mut start, mut used, mut may_break) = (0, 0, false);
        let mut last_break = None;
        for (at, grapheme, width) in graphemes(&self.text) {
            if by_words && grapheme == " " {
                (may_break, used) = (true, used + 1);
                continue;
            }
            if by_words && (may_break || width > 1) && at > start && !clings(grapheme) {
                last_break = Some((at, used));
            }
            may_break = width > 1;
            while used + width > room && at > start {
                let (end, before) = last_break.take().unwrap_or((at, used));
                rows.push(self.slice(start..end));
                (start, used) = (end, used - before);
            }
            used += width;
        }
        rows.push(self.slice(start..self.text.len()));
        rows
    }

    pub(crate) fn write(&self, out: &mut String, color: bool) {
        if !color {
            return out.push_str(&self.text);
        }
        for (text, style) in self.spans() {
            let _ = write!(out, "{style}{text}{style:#}");
        }
    }

    pub(crate) fn spans(&self) -> impl Iterator<Item = (&str, Style)> {
        let starts = iter::once(0).chain(self.styles.iter().map(|(end, _)| *end));
        starts.zip(&self.styles).map(|(start, &(end, style))| (&self.text[start..end], style))
    }
}

/// Punctuation that should not begin a row.
fn clings(grapheme: &str) -> bool {
    grapheme.starts_with(['。', '，', '、', '！', '？', '：', '；', '）', '」', '』'])
}

fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { graphemes(text).map(|(.., width)| width).sum() }
}

/// Each grapheme, between its offset and its width.
fn graphemes(text: &str) -> impl Iterator<Item = (usize, &str, usize)> {
    let mut next = 0;
    iter::from_fn(move || {
        let (at, rest) = (next, &text[next..]);
        let (grapheme, width) = match rest.as_bytes() {
            [0..0x80] | [0..0x80, 0..0x80, ..] => (&rest[..1], 1),
            _ => rest.graphemes(true).next().map(|grapheme| (grapheme, grapheme.width()))?,
        };
        next += grapheme.len();
        Some((at, grapheme, width))
    })
}
