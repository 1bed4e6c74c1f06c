use std::mem;

use super::{Line, Wrap, theme::PLAIN};

/// Rows on their way to the screen, and the blank rows between blocks.
pub(crate) struct Page {
    pub(crate) width: usize,
    /// Whether styles will show. Without them, some markup is kept.
    pub(crate) color: bool,
    rows: Vec<Line>,
    /// How many rows there have ever been.
    total: usize,
    after_text: bool,
    wants_gap: bool,
}

impl Page {
    pub(crate) fn new(width: usize, color: bool) -> Self {
        Self { width, color, rows: Vec::new(), total: 0, after_text: false, wants_gap: false }
    }

    /// An empty page that goes on from this one, for rows that are not final.
    pub(crate) fn draft(&self) -> Self {
        Self { rows: Vec::new(), ..*self }
    }

    /// Asks for one blank row before the next row, if there is a next.
    pub(crate) fn gap(&mut self) {
        self.wants_gap = true;
    }

    pub(crate) fn push(&mut self, row: Line) {
        let row = row.trim_end();
        if mem::take(&mut self.wants_gap) && self.after_text && !row.is_empty() {
            self.push(Line::default());
        }
        self.after_text = !row.is_empty();
        self.total += 1;
        self.rows.push(row);
    }

    /// The columns left beside a margin. A margin gives way when it would take over half of them.
    pub(crate) fn room(&self, margin: usize) -> usize {
        self.width - margin.min(self.width / 2)
    }

    pub(crate) fn push_beside(&mut self, margin: Line, row: &Line) {
        self.push(margin.keep_end(self.width / 2).join(row));
    }

    /// One row, cut short if need be.
    pub(crate) fn push_clipped(&mut self, row: Line) {
        self.push(row.clip(self.width));
    }

    /// Wraps `line` by words into at most `max_rows` rows, the first of them beside `margin`.
    pub(crate) fn push_hanging(&mut self, margin: &Line, line: Line, max_rows: usize) {
        let blank = Line::new(&" ".repeat(margin.width()), PLAIN);
        self.push_wrapped([margin, &blank], line, max_rows);
    }

    /// Wraps `line` by words into at most `max_rows` rows, all beside `margin`.
    pub(crate) fn push_barred(&mut self, margin: &Line, line: Line, max_rows: usize) {
        self.push_wrapped([margin, margin], line, max_rows);
    }

    fn push_wrapped(&mut self, margins: [&Line; 2], line: Line, max_rows: usize) {
        let room = self.room(margins[0].width());
        let mut rows = line.clip(room.saturating_mul(max_rows)).wrap(room, Wrap::Words);
        let rest = rows.split_off(rows.len().min(max_rows) - 1);
        rows.push(rest.iter().fold(Line::default(), Line::join).trim_end().clip(room));
        for (index, row) in rows.iter().enumerate() {
            self.push_beside(margins[index.min(1)].clone(), row);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn total(&self) -> usize {
        self.total
    }

    /// How many rows there will have been once a blank one has set off the next block.
    pub(crate) fn total_with_gap(&self) -> usize {
        self.total + usize::from(self.after_text)
    }

    pub(crate) fn take(&mut self) -> Vec<Line> {
        mem::take(&mut self.rows)
    }
}
