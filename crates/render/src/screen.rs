//! Puts rows on the terminal.
//!
//! Between draws the cursor rests on the first cell of the tail. A terminal keeps the cursor with
//! its cell when it is resized, so the tail is always "from the cursor down", however many rows it
//! has been reflowed into, and also on a terminal that does not reflow.

use std::io::{self, Write};

use crate::{RenderOptions, text::Line};

const BEGIN_FRAME: &str = "\x1b[?2026h\x1b[?25l\r";
const END_FRAME: &str = "\x1b[?2026l";
const SHOW_CURSOR: &str = "\x1b[?25h";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";
const ERASE_ROW: &str = "\x1b[2K";
/// Erases from the second column, because tmux takes an erase from the top left corner for a
/// `clear` and copies the screen to the scrollback.
const ERASE_DOWN: &str = "\x1b[2K\x1b[C\x1b[J\r";

pub(crate) struct Screen<W> {
    writer: W,
    color: bool,
    hide_cursor: bool,
    tail: Vec<Line>,
}

impl<W: Write> Screen<W> {
    pub(crate) fn new(writer: W, options: &RenderOptions) -> Self {
        let (color, hide_cursor) = (options.has_color(), options.hide_cursor);
        Self { writer, color, hide_cursor, tail: Vec::new() }
    }

    /// Appends `finished` and replaces the tail, in one write that leaves no style or mode set.
    pub(crate) fn draw(&mut self, finished: &[Line], tail: &[Line]) -> io::Result<()> {
        if finished.is_empty() && tail == self.tail {
            return Ok(());
        }
        let mut out = String::new();
        if tail.is_empty() && self.tail.is_empty() {
            for row in finished {
                row.write(&mut out, self.color);
                out.push('\n');
            }
        } else {
            self.frame(&mut out, finished, tail);
            self.tail = tail.to_vec();
        }
        self.writer.write_all(out.as_bytes())?;
        self.writer.flush()
    }

    fn frame(&self, out: &mut String, finished: &[Line], tail: &[Line]) {
        let overwrite = |out: &mut String, rows: &[Line]| {
            for row in rows {
                out.push_str(ERASE_ROW);
                row.write(out, self.color);
                out.push_str("\r\n");
            }
        };
        out.push_str(BEGIN_FRAME);
        overwrite(out, finished);
        if let Some((last, above)) = tail.split_last() {
            // Terminals disagree on the width of some emoji. Unwrapped, a row is still one row.
            out.push_str(WRAP_OFF);
            overwrite(out, above);
            out.push_str(ERASE_DOWN);
            last.write(out, self.color);
            out.push('\r');
            out.push_str(WRAP_ON);
            if !above.is_empty() {
                out.push_str(&format!("\x1b[{}A", above.len()));
            }
        } else {
            out.push_str(ERASE_DOWN);
        }
        if tail.is_empty() || !self.hide_cursor {
            out.push_str(SHOW_CURSOR);
        }
        out.push_str(END_FRAME);
    }
}
