//! Emphasis, code spans, links and entities.

use std::mem;

use anstyle::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::text::{Line, theme::*};

/// Stands for a line end. The parser takes it for white space, but not for the start of a block.
pub(super) const BREAK: char = '\u{2028}';

/// One line, and one more for each break.
pub(super) fn render(source: &str, base: Style, color: bool) -> Vec<Line> {
    if !source.contains(['*', '_', '`', '~', '[', '<', '&', '\\']) {
        return source.split(BREAK).map(|text| Line::new(text, base)).collect();
    }
    let mut lines = Lines::default();
    let (mut style, mut outer) = (base, Vec::new());
    let mut links = Vec::new();
    for event in Parser::new_ext(&format!("{BREAK}{source}{BREAK}"), Options::ENABLE_STRIKETHROUGH)
    {
        match event {
            Event::Start(tag) => {
                outer.push(style);
                style = match tag {
                    Tag::Emphasis => style.italic(),
                    Tag::Strong => style.bold(),
                    Tag::Strikethrough => {
                        lines.push(if color { "" } else { "~~" }, style);
                        style.strikethrough()
                    }
                    Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                        links.push(dest_url);
                        style.fg_color(BLUE.get_fg_color()).underline()
                    }
                    _ => style,
                };
            }
            Event::End(tag) => {
                style = outer.pop().unwrap_or(base);
                match tag {
                    TagEnd::Strikethrough if !color => lines.push("~~", style),
                    TagEnd::Link | TagEnd::Image => {
                        // The target is spelt out, so that a link cannot pose as another.
                        let said = |url: &str| lines.last.text().ends_with(url);
                        if let Some(url) = links.pop().filter(|url| !said(url)) {
                            lines.push(&format!(" ({url})"), DIM);
                        }
                    }
                    _ => {}
                }
            }
            Event::Code(code) if color => lines.push(&code, style.fg_color(CYAN.get_fg_color())),
            Event::Code(code) => lines.push(&format!("`{code}`"), style),
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => lines.end(),
            Event::Text(text) | Event::InlineHtml(text) | Event::Html(text) => {
                lines.push(&text, style);
            }
            _ => {}
        }
    }
    // The two breaks that were put around the source leave an empty line at each end.
    if !lines.last.is_empty() {
        lines.end();
    }
    lines.whole.into_iter().skip(1).collect()
}

#[derive(Default)]
struct Lines {
    whole: Vec<Line>,
    last: Line,
}

impl Lines {
    fn push(&mut self, text: &str, style: Style) {
        for (index, part) in text.split(BREAK).enumerate() {
            if index > 0 {
                self.end();
            }
            self.last.push(part, style);
        }
    }

    fn end(&mut self) {
        self.whole.push(mem::take(&mut self.last));
    }
}

/// Whether what follows `source` is unlikely to change how it reads.
pub(super) fn is_closed(source: &str) -> bool {
    awaited(source).is_empty()
}

/// `source` with its open spans closed, so that their marks do not show while they are written.
pub(super) fn closed(source: &str) -> String {
    let source = source.trim_end_matches(|c: char| c.is_whitespace() || "*_~`".contains(c));
    let closers = awaited(source).into_iter().rev().filter(|&mark| mark != b']');
    source.chars().chain(closers.map(char::from)).collect()
}

/// The marks that would close the open spans, outermost first. This is only a guide to where the
/// source can be cut: the parser has the last word on what they mean.
fn awaited(source: &str) -> Vec<u8> {
    let bytes = source.as_bytes();
    let run_at = |at: usize| bytes[at..].iter().take_while(|&&byte| byte == bytes[at]).count();
    let (mut open, mut in_code) = (Vec::new(), 0);
    let mut at = 0;
    while let Some(&mark) = bytes.get(at) {
        let run = if b"`*_~".contains(&mark) { run_at(at) } else { 1 };
        match mark {
            b'`' if in_code == 0 => in_code = run,
            b'`' if in_code == run => in_code = 0,
            _ if in_code > 0 => {}
            b'\\' => at += 1,
            b'[' => open.push(b']'),
            b']' | b')' if open.last() == Some(&mark) => {
                open.pop();
                open.extend((mark == b']' && bytes.get(at + 1) == Some(&b'(')).then_some(b')'));
            }
            b'*' | b'_' | b'~' if mark != b'~' || run == 2 => {
                let before = source[..at].chars().next_back().unwrap_or(' ');
                let after = source[at + run..].chars().next().unwrap_or(' ');
                let in_word = before.is_ascii_alphanumeric() && after.is_ascii_alphanumeric();
                let closable = open.iter().rev().take(run).take_while(|&&m| m == mark).count();
                if in_word && (mark == b'_' || run == 1) {
                } else if closable > 0 && !before.is_whitespace() {
                    open.truncate(open.len() - closable);
                } else if !after.is_whitespace() {
                    open.resize(open.len() + run, mark);
                }
            }
            _ => {}
        }
        at += run;
    }
    open.resize(open.len() + in_code, b'`');
    open
}
