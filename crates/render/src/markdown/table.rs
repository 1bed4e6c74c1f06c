//! A table. Its first rows are held back to size the columns, and the rest follow as they come.

use std::mem;

use anstyle::Style;
use pulldown_cmark::Alignment;

use super::{inline, nest::Out};
use crate::text::{Line, Wrap, theme::*};

const HELD_ROWS: usize = 50;
const HELD_BYTES: usize = 16 * 1024;
/// A table whose columns would have to be squeezed below this is shown as records.
const MIN_COLUMN: usize = 8;
const DIVIDER: &str = " │ ";
const DIVIDER_WIDTH: usize = 3;

/// A cell has more than one line if it has a `<br>`.
type Cell = Vec<Line>;

#[derive(Clone)]
pub(super) struct Table {
    alignments: Vec<Alignment>,
    header: Vec<Cell>,
    /// The widest cell so far in each column.
    widths: Vec<usize>,
    held: Vec<Vec<Cell>>,
    bytes: usize,
    begun: bool,
}

impl Table {
    /// A table, if `delimiter` is the row of dashes that goes with `header`.
    pub(super) fn new(header: &str, delimiter: &str, out: &mut Out<'_>) -> Option<Self> {
        let alignments: Vec<_> =
            split(delimiter).iter().map(|cell| alignment(cell)).collect::<Option<_>>()?;
        let table = Self::unconfirmed(header, out);
        (delimiter.contains('|') && alignments.len() == table.header.len())
            .then_some(Self { alignments, ..table })
    }

    pub(super) fn unconfirmed(header: &str, out: &mut Out<'_>) -> Self {
        let header = cells(split(header), BOLD, out);
        let widths = header.iter().map(|cell| width(cell).max(1)).collect();
        let alignments = vec![Alignment::None; header.len()];
        Self { alignments, header, widths, held: Vec::new(), bytes: 0, begun: false }
    }

    pub(super) fn row(&mut self, line: &str, out: &mut Out<'_>) {
        let mut texts = split(line);
        // Surplus cells mostly come from a pipe in code. They are kept, in the last column.
        let last = texts.split_off(texts.len().min(self.widths.len() - 1)).join("|");
        texts.push(last);
        texts.resize(self.widths.len(), String::new());
        let row = cells(texts, PLAIN, out);
        for (widest, cell) in self.widths.iter_mut().zip(&row) {
            *widest = width(cell).max(*widest);
        }
        self.held.push(row);
        self.bytes += line.len();
        if self.begun || self.held.len() >= HELD_ROWS || self.bytes >= HELD_BYTES {
            self.draw_held(out);
        }
    }

    pub(super) fn finish(mut self, out: &mut Out<'_>) {
        self.draw_held(out);
    }

    fn draw_held(&mut self, out: &mut Out<'_>) {
        let first = !mem::replace(&mut self.begun, true);
        let rows = mem::take(&mut self.held);
        if first {
            out.gap();
        }
        let Some(widths) = self.fit(out.room()) else {
            if first && rows.is_empty() {
                self.draw_record(&vec![Cell::new(); self.header.len()], out);
            }
            return rows.iter().for_each(|row| self.draw_record(row, out));
        };
        let dashes: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
        let rule = Line::new(&dashes.join("─┼─"), DIM);
        if first {
            self.draw_row(&self.header, &widths, out);
        }
        for (index, row) in rows.iter().enumerate() {
            if (first && index == 0) || widths != self.widths {
                out.row(&rule);
            }
            self.draw_row(row, &widths, out);
        }
    }

    /// Narrow columns get what they need, and the others share the rest evenly.
    fn fit(&self, room: usize) -> Option<Vec<usize>> {
        let mut widths = self.widths.clone();
        let mut room = room.checked_sub(DIVIDER_WIDTH * (widths.len() - 1))?;
        let mut order: Vec<_> = (0..widths.len()).collect();
        order.sort_by_key(|&column| widths[column]);
        for (done, &column) in order.iter().enumerate() {
            let share = room / (order.len() - done);
            if share < widths[column].min(MIN_COLUMN) {
                return None;
            }
            widths[column] = widths[column].min(share);
            room -= widths[column];
        }
        Some(widths)
    }

    fn draw_row(&self, row: &[Cell], widths: &[usize], out: &mut Out<'_>) {
        let wrap = |(cell, &width): (&Cell, &usize)| -> Cell {
            cell.iter().flat_map(|line| line.wrap(width, Wrap::Words)).map(Line::trim_end).collect()
        };
        let row: Vec<_> = row.iter().zip(widths).map(wrap).collect();
        let empty = Line::default();
        for index in 0..row.iter().map(Vec::len).max().unwrap_or(0) {
            let mut line = Line::default();
            for (column, cell) in row.iter().enumerate() {
                let text = cell.get(index).unwrap_or(&empty);
                let spare = widths[column].saturating_sub(text.width());
                let before = match self.alignments[column] {
                    Alignment::Right => spare,
                    Alignment::Center => spare / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                line.push(if column == 0 { "" } else { DIVIDER }, DIM);
                line.push(&" ".repeat(before), PLAIN);
                line.append(text);
                line.push(&" ".repeat(spare - before), PLAIN);
            }
            out.row(&line);
        }
    }

    fn draw_record(&self, row: &[Cell], out: &mut Out<'_>) {
        let flat = |cell: &Cell| {
            let spaced = |line: Line, part| line.join(part).with(" ", PLAIN);
            cell.iter().fold(Line::default(), spaced).trim_end()
        };
        out.gap();
        for (name, cell) in self.header.iter().zip(row) {
            let line = flat(name).with(": ", DIM).join(&flat(cell));
            line.wrap(out.room(), Wrap::Words).iter().for_each(|row| out.row(row));
        }
    }
}

fn cells(texts: Vec<String>, style: Style, out: &Out<'_>) -> Vec<Cell> {
    texts.iter().map(|text| inline::render(text.trim(), style, out.color())).collect()
}

fn width(cell: &Cell) -> usize {
    cell.iter().map(Line::width).max().unwrap_or(0)
}

/// The text of each cell; there is at least one.
fn split(line: &str) -> Vec<String> {
    // The filter lets no NUL through, so it can stand for an escaped pipe.
    let line = line.trim().replace("\\|", "\0");
    let line = line.strip_prefix('|').unwrap_or(&line);
    let line = line.strip_suffix('|').unwrap_or(line);
    line.split('|').map(|cell| cell.replace('\0', "|")).collect()
}

fn alignment(cell: &str) -> Option<Alignment> {
    let cell = cell.trim();
    let dashes = cell.trim_matches(':');
    let alignment = match (cell.starts_with(':'), cell.ends_with(':')) {
        (true, true) => Alignment::Center,
        (false, true) => Alignment::Right,
        _ => Alignment::Left,
    };
    (!dashes.is_empty() && dashes.chars().all(|c| c == '-')).then_some(alignment)
}
