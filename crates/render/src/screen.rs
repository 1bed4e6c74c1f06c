//! Puts rows on the terminal.
//!
//! Between draws the cursor rests on the first cell of the tail. A terminal keeps the cursor with
//! its cell when it is resized, so the tail is always "from the cursor down", however many rows it
//! has been reflowed into, and also on a terminal that does not reflow.

use std::{
    io::{self, Write},
    mem,
};

use crate::{RenderOptions, text::Line};

const BEGIN_FRAME: &str = "\x1b[?2026h\x1b[?25l\r";
const END_FRAME: &str = "\x1b[?2026l";
const SHOW_CURSOR: &str = "\x1b[?25h";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";
const ERASE_ROW: &str = "\x1b[2K";
const ERASE_RIGHT: &str = "\x1b[K";
/// Erases from the second column, because tmux takes an erase from the top left corner for a
/// `clear` and copies the screen to the scrollback.
const ERASE_DOWN: &str = "\x1b[2K\x1b[C\x1b[J\r";

pub(crate) struct Screen<W> {
    writer: W,
    color: bool,
    live: bool,
    hide_cursor: bool,
    tail: Vec<Line>,
    /// The columns and rows that the tail was drawn for.
    size: (usize, usize),
}

impl<W: Write> Screen<W> {
    pub(crate) fn new(writer: W, options: &RenderOptions) -> Self {
        let (color, live) = (options.has_color(), options.is_live());
        let hide_cursor = options.hide_cursor;
        Self { writer, color, live, hide_cursor, tail: Vec::new(), size: options.read_size() }
    }

    /// Appends `finished` and replaces the tail, in one write that leaves no style or mode set.
    pub(crate) fn draw(
        &mut self,
        finished: &[Line],
        tail: &[Line],
        size: (usize, usize),
    ) -> io::Result<()> {
        let resized = mem::replace(&mut self.size, size) != size;
        let mut out = String::new();
        if tail.is_empty() && self.tail.is_empty() {
            for row in finished {
                row.write(&mut out, self.color);
                out.push_str(if self.live { "\r\n" } else { "\n" });
            }
        } else if resized || !finished.is_empty() || tail != self.tail {
            self.frame(&mut out, finished, tail, resized);
            self.tail = tail.to_vec();
        }
        if out.is_empty() {
            return Ok(());
        }
        self.writer.write_all(out.as_bytes())?;
        self.writer.flush()
    }

    fn frame(&self, out: &mut String, finished: &[Line], tail: &[Line], resized: bool) {
        out.push_str(BEGIN_FRAME);
        // A row that the terminal wraps would run into what is left of the old tail.
        let may_wrap = |row: &Line| !row.has_sure_width() || row.width() > self.size.0;
        if resized || finished.iter().any(may_wrap) {
            out.push_str(ERASE_DOWN);
        }
        let mut old = self.tail.iter();
        let mut overwrite = |out: &mut String, rows: &[Line], end: &str| {
            for row in rows {
                self.overwrite(out, row, old.next());
                out.push_str(end);
            }
        };
        overwrite(out, finished, "\r\n");
        if let Some(above) = tail.len().checked_sub(1) {
            // Terminals disagree on the width of some emoji. Unwrapped, a row is still one row.
            out.push_str(WRAP_OFF);
            overwrite(out, &tail[..above], "\r\n");
            if finished.len() + tail.len() < self.tail.len() {
                out.push_str(ERASE_DOWN);
            }
            overwrite(out, &tail[above..], "\r");
            out.push_str(WRAP_ON);
            if above > 0 {
                out.push_str(&format!("\x1b[{above}A"));
            }
        } else {
            out.push_str(ERASE_DOWN);
        }
        if tail.is_empty() || !self.hide_cursor {
            out.push_str(SHOW_CURSOR);
        }
        out.push_str(END_FRAME);
    }

    /// Writes over the `old` row. Text that only grows is not erased first, so that a terminal that
    /// paints in mid-frame shows no blank. What a shorter row leaves is erased with the whole row,
    /// or tmux would count it as spaces and reflow them.
    fn overwrite(&self, out: &mut String, row: &Line, old: Option<&Line>) {
        let width = row.width();
        let erase_first = !row.has_sure_width() || old.is_some_and(|old| old.width() > width);
        if erase_first {
            out.push_str(ERASE_ROW);
        }
        row.write(out, self.color);
        // This takes away what the user typed. In the last column it would take a character.
        if !erase_first && width < self.size.0 {
            out.push_str(ERASE_RIGHT);
        }
    }
}
