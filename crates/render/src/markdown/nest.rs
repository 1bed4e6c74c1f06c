//! The quotes and list items around the current block, and the margin that they make.

use std::mem;

use super::syntax;
use crate::text::{Line, Page, theme::*};

/// Markers nested deeper than this are shown as text.
const MAX_DEPTH: usize = 12;

#[derive(Clone)]
struct Container {
    /// For a list item, the columns of its marker and of its text in the source.
    item: Option<(usize, usize)>,
    /// The margin of its first row, until that is drawn.
    marker: Option<Line>,
    margin: Line,
}

#[derive(Clone, Default)]
pub(super) struct Nest {
    containers: Vec<Container>,
    aside: bool,
    wants_gap: bool,
    /// The width of the last row's text, once there is a row.
    last_width: Option<usize>,
}

impl Nest {
    pub(super) fn aside() -> Self {
        Self { aside: true, ..Self::default() }
    }

    pub(super) fn depth(&self) -> usize {
        self.containers.len()
    }

    pub(super) fn last_width(&self) -> usize {
        self.last_width.unwrap_or(0)
    }

    pub(super) fn gap(&mut self) {
        self.wants_gap = true;
    }

    /// How many containers the line stays in, and the line without their markup.
    ///
    /// Two spaces keep a line in any item. CommonMark wants more after `1.`, but models mean it.
    pub(super) fn continued_by<'a>(&self, mut line: &'a str) -> (usize, &'a str) {
        for (depth, container) in self.containers.iter().enumerate() {
            let inside = match container.item {
                Some((marker, text)) => (syntax::indent(line) >= marker + 2
                    || line.trim().is_empty())
                .then(|| syntax::dedent(line, text)),
                None => syntax::quote(line),
            };
            match inside {
                Some(rest) => line = rest,
                None => return (depth, line),
            }
        }
        (self.depth(), line)
    }

    /// Opens the containers that the line begins with, and returns the rest of it.
    pub(super) fn open<'a>(&mut self, mut line: &'a str) -> &'a str {
        while self.depth() < MAX_DEPTH {
            if let Some(rest) = syntax::quote(line) {
                let bar = Line::new("▎ ", DIM);
                self.containers.push(Container {
                    item: None,
                    marker: Some(bar.clone()),
                    margin: bar,
                });
                line = rest;
            } else if let Some((marker, rest)) = syntax::item(line) {
                let item = Some((syntax::indent(line), line.len() - rest.len()));
                let (marker, rest) = self.marker(marker, rest);
                let margin = Line::new(&" ".repeat(marker.width()), PLAIN);
                self.containers.push(Container { item, marker: Some(marker), margin });
                line = rest;
            } else {
                break;
            }
        }
        line
    }

    fn marker<'a>(&self, written: &str, text: &'a str) -> (Line, &'a str) {
        let level = self.containers.iter().filter(|container| container.item.is_some()).count();
        let (marker, text) = match text.split_at_checked(4) {
            _ if written.len() > 1 => (written, text),
            Some(("[ ] ", rest)) => ("☐", rest),
            Some(("[x] " | "[X] ", rest)) => ("☑", rest),
            _ => (["•", "◦", "▪"][level % 3], text),
        };
        (Line::new(marker, CYAN).with(" ", PLAIN), text)
    }

    pub(super) fn close_to(&mut self, depth: usize, page: &mut Page) {
        // An item with no text still shows its marker.
        let unseen = |container: &Container| container.item.is_some() && container.marker.is_some();
        if self.containers[depth..].iter().any(unseen) {
            Out::new(self, page).row(&Line::default());
        }
        self.containers.truncate(depth);
    }

    pub(super) fn finish(&mut self, page: &mut Page) {
        self.close_to(0, page);
        if self.last_width.is_some() {
            page.gap();
        }
    }

    fn edge(&self) -> Line {
        Line::new(if self.aside { "┊ " } else { "" }, DIM)
    }
}

/// Where a block puts its rows.
pub(super) struct Out<'a> {
    nest: &'a mut Nest,
    page: &'a mut Page,
}

impl<'a> Out<'a> {
    pub(super) fn new(nest: &'a mut Nest, page: &'a mut Page) -> Self {
        Self { nest, page }
    }

    pub(super) fn color(&self) -> bool {
        self.page.color
    }

    /// Whether the margin holds anything but spaces.
    pub(super) fn has_bar(&self) -> bool {
        self.nest.aside || self.nest.containers.iter().any(|container| container.item.is_none())
    }

    pub(super) fn room(&self) -> usize {
        let margins = self.nest.containers.iter().map(|container| container.margin.width());
        self.page.room(margins.sum::<usize>() + self.nest.edge().width())
    }

    pub(super) fn gap(&mut self) {
        self.nest.gap();
    }

    pub(super) fn rule(&mut self, width: usize) {
        self.row(&Line::new(&"─".repeat(width.min(self.room())), DIM));
    }

    pub(super) fn row(&mut self, row: &Line) {
        let (nest, page) = (&mut *self.nest, &mut *self.page);
        let wants_gap = mem::take(&mut nest.wants_gap);
        if nest.last_width.replace(row.width()).is_none() {
            page.gap();
        } else if wants_gap {
            let begun = nest.containers.iter().take_while(|container| container.marker.is_none());
            let margin = begun.fold(nest.edge(), |line, container| line.join(&container.margin));
            page.push_beside(margin, &Line::default());
        }
        let mut margin = nest.edge();
        for container in &mut nest.containers {
            margin.append(container.marker.take().as_ref().unwrap_or(&container.margin));
        }
        if nest.aside {
            page.push_beside(margin.dimmed(), &row.clone().dimmed());
        } else {
            page.push_beside(margin, row);
        }
    }
}
