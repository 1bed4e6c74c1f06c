//! Markdown, rendered as it streams.
//!
//! A CommonMark parser needs whole blocks, and a block can be endless. So blocks are recognised
//! here, a line at a time, and only short stretches of inline text go to the parser. Each decision
//! depends on the characters so far and never on where a delta ended, and all state is bounded:
//! what is unfinished is shown by finishing a copy of it.

mod code;
mod highlight;
mod inline;
mod nest;
mod prose;
mod syntax;
mod table;

use std::mem;

use code::Code;
pub(crate) use highlight::Highlighter;
use nest::{Nest, Out};
use prose::Prose;
use table::Table;

use crate::text::{Filter, Line, Page, theme::*};

/// How much of a line of prose is read before its kind is decided.
const HEAD_BYTES: usize = 120;
/// The longest line that is waited for when it must be seen whole, as code and table rows must.
const LINE_BYTES: usize = 4096;

/// The innermost open block.
#[derive(Clone, Default)]
enum Leaf {
    #[default]
    None,
    Paragraph(Prose),
    Heading(Prose),
    Code(Code),
    /// A line with pipes, which is a table's header if the right line follows.
    Header(String),
    Table(Table),
}

#[derive(Clone, Default)]
pub(crate) struct Markdown {
    filter: Filter,
    after_return: bool,
    nest: Nest,
    leaf: Leaf,
    /// The line so far, until it is handed to a block.
    line: String,
    /// The line is to be read whole before it is handed over.
    waiting: bool,
    /// The line's start has been handed over, and the rest follows it as it comes.
    streaming: bool,
    /// This is a copy that is finished only to be looked at.
    draft: bool,
}

impl Markdown {
    /// Dim text behind a bar, for reasoning.
    pub(crate) fn aside() -> Self {
        Self { nest: Nest::aside(), ..Self::default() }
    }

    pub(crate) fn push(&mut self, text: &str, page: &mut Page) {
        let mut filter = mem::take(&mut self.filter);
        filter.push(text, |c| self.take(c, page));
        self.filter = filter;
    }

    pub(crate) fn finish(mut self, page: &mut Page) {
        mem::take(&mut self.filter).finish(|c| self.take(c, page));
        if self.streaming || !self.line.is_empty() {
            self.end_line(page);
        }
        self.close_leaf(page);
        self.nest.finish(page);
    }

    /// Shows the unfinished part as it would look if the text ended well here.
    pub(crate) fn preview(&self, page: &mut Page) {
        let mut copy = Self { draft: true, filter: Filter::default(), ..self.clone() };
        if syntax::is_undecided(&copy.line) {
            copy.line.clear();
        }
        copy.finish(page);
    }

    fn take(&mut self, c: char, page: &mut Page) {
        let after_return = mem::replace(&mut self.after_return, c == '\r');
        match c {
            '\n' if after_return => {}
            '\u{feff}' => {}
            '\n' | '\r' => self.end_line(page),
            c if self.streaming => {
                let out = &mut Out::new(&mut self.nest, page);
                match &mut self.leaf {
                    Leaf::Paragraph(prose) | Leaf::Heading(prose) => prose.push(c, out),
                    Leaf::Code(code) => code.overflow(c, out),
                    _ => {}
                }
            }
            c => {
                self.line.push(c);
                if self.line.len() >= HEAD_BYTES && !self.waiting {
                    self.waiting = syntax::needs_whole_line(&self.line)
                        || matches!(self.leaf, Leaf::Code(_) | Leaf::Header(_) | Leaf::Table(_));
                }
                if self.line.len() >= if self.waiting { LINE_BYTES } else { HEAD_BYTES } {
                    self.hand_over(false, page);
                }
            }
        }
    }

    fn end_line(&mut self, page: &mut Page) {
        if !self.streaming {
            self.hand_over(true, page);
        }
        self.streaming = false;
        let out = &mut Out::new(&mut self.nest, page);
        match &mut self.leaf {
            Leaf::Paragraph(prose) if !self.draft => prose.end_line(out),
            Leaf::Heading(_) => self.close_leaf(page),
            Leaf::Code(code) => code.end_line(out),
            _ => {}
        }
    }

    fn hand_over(&mut self, whole: bool, page: &mut Page) {
        let line = mem::take(&mut self.line);
        self.waiting = false;
        let line = syntax::expand_indent(&line);
        let (depth, rest) = self.nest.continued_by(&line);
        if depth < self.nest.depth() || !self.continue_leaf(rest, whole, page) {
            self.begin_block(depth, rest, whole, page);
        }
        self.streaming = !whole && !matches!(self.leaf, Leaf::None);
    }

    /// Gives the line to an open code block or table, if it belongs there.
    fn continue_leaf(&mut self, line: &str, whole: bool, page: &mut Page) -> bool {
        let out = &mut Out::new(&mut self.nest, page);
        match &mut self.leaf {
            Leaf::Code(code) if code.is_closed_by(line) => self.close_leaf(page),
            Leaf::Code(code) if code.takes(line) => code.line(line, whole, out),
            Leaf::Table(table) if whole && line.contains('|') && !syntax::interrupts(line) => {
                table.row(line, out);
            }
            Leaf::Header(header) if whole => match Table::new(header, line, out) {
                Some(table) => self.leaf = Leaf::Table(table),
                None => return false,
            },
            _ => return false,
        }
        true
    }

    fn begin_block(&mut self, depth: usize, mut line: &str, whole: bool, page: &mut Page) {
        if line.trim().is_empty() {
            self.close_leaf(page);
            self.nest.close_to(depth, page);
            return self.nest.gap();
        }
        let in_paragraph = matches!(self.leaf, Leaf::Paragraph(_));
        if in_paragraph && depth == self.nest.depth() && whole && syntax::is_underline(line) {
            return self.underline(page);
        }
        let may_be_header = whole && line.contains('|');
        if in_paragraph && !may_be_header && !syntax::interrupts(line) {
            return self.write_prose(line, page);
        }
        self.close_leaf(page);
        self.nest.close_to(depth, page);
        line = self.nest.open(line);
        if line.trim().is_empty() {
            return;
        }
        if let Some(code) = Code::fenced(line).filter(|_| whole) {
            self.nest.gap();
            self.leaf = Leaf::Code(code);
        } else if whole && syntax::is_rule(line) {
            Out::new(&mut self.nest, page).rule(usize::MAX);
        } else if let Some((level, title)) = syntax::heading(line) {
            self.begin_heading(level, if whole { syntax::trim_hashes(title) } else { title }, page);
        } else if !in_paragraph && line.starts_with(syntax::CODE_INDENT) {
            self.leaf = Leaf::Code(Code::indented());
            self.continue_leaf(line, whole, page);
        } else if may_be_header {
            self.leaf = Leaf::Header(line.to_owned());
        } else {
            self.leaf = Leaf::Paragraph(Prose::new(PLAIN));
            self.write_prose(line, page);
        }
    }

    fn begin_heading(&mut self, level: usize, title: &str, page: &mut Page) {
        let style = match level {
            1 => CYAN.bold().underline(),
            2 => CYAN.bold(),
            3 => BOLD,
            _ => BOLD.italic(),
        };
        let mut prose = Prose::new(style);
        if !page.color {
            prose.begin_with(Line::new(&"#".repeat(level), PLAIN).with(" ", PLAIN));
        }
        self.nest.gap();
        self.leaf = Leaf::Heading(prose);
        self.write_prose(title, page);
    }

    /// The title above is already in the scrollback, so its underline is drawn as one.
    fn underline(&mut self, page: &mut Page) {
        self.close_leaf(page);
        let width = self.nest.last_width();
        Out::new(&mut self.nest, page).rule(width);
    }

    fn write_prose(&mut self, text: &str, page: &mut Page) {
        if let Leaf::Paragraph(prose) | Leaf::Heading(prose) = &mut self.leaf {
            let out = &mut Out::new(&mut self.nest, page);
            text.trim_start().chars().for_each(|c| prose.push(c, out));
        }
    }

    fn close_leaf(&mut self, page: &mut Page) {
        let out = &mut Out::new(&mut self.nest, page);
        match mem::take(&mut self.leaf) {
            Leaf::None => return,
            Leaf::Paragraph(prose) => return prose.finish(self.draft, out),
            Leaf::Header(line) if self.draft && line.trim_start().starts_with('|') => {
                Table::unconfirmed(&line, out).finish(out);
            }
            Leaf::Header(line) => {
                let mut prose = Prose::new(PLAIN);
                line.trim_start().chars().for_each(|c| prose.push(c, out));
                return prose.finish(self.draft, out);
            }
            Leaf::Heading(prose) => prose.finish(self.draft, out),
            Leaf::Table(table) => table.finish(out),
            Leaf::Code(_) => {}
        }
        self.nest.gap();
    }
}
