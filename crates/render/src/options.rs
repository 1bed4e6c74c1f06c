use std::{fmt, sync::Arc};

type ReadSize = dyn Fn() -> Option<(u16, u16)> + Send + Sync;

/// What a [`StreamRenderer`](crate::StreamRenderer) shows, and how.
///
/// By default it shows all that a run does. Colour, live redrawing and size, where they are not set here,
/// are detected by [`StreamRenderer::stdio`](crate::StreamRenderer::stdio); any other writer gets
/// plain text, 80 columns wide.
#[derive(Clone)]
#[non_exhaustive]
#[must_use]
pub struct RenderOptions {
    pub(crate) show_input: bool,
    pub(crate) show_tool_output: bool,
    pub(crate) show_reasoning: bool,
    pub(crate) show_summary: bool,
    pub(crate) hide_cursor: bool,
    pub(crate) color: Option<bool>,
    pub(crate) live: Option<bool>,
    pub(crate) size: Option<Arc<ReadSize>>,
}

impl Default for RenderOptions {
    fn default() -> Self {
        Self {
            show_input: false,
            show_tool_output: true,
            show_reasoning: true,
            show_summary: true,
            hide_cursor: false,
            color: None,
            live: None,
            size: None,
        }
    }
}

impl RenderOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether a run begins with what the user asked. Off by default; a replay wants it.
    pub fn show_input(self, show: bool) -> Self {
        Self { show_input: show, ..self }
    }

    /// Whether to show tools' output, results and diffs. Calls and their errors always show.
    pub fn show_tool_output(self, show: bool) -> Self {
        Self { show_tool_output: show, ..self }
    }

    /// Whether to show the model's thinking.
    pub fn show_reasoning(self, show: bool) -> Self {
        Self { show_reasoning: show, ..self }
    }

    /// Whether a run ends with its totals. An ending other than an answer always shows.
    pub fn show_summary(self, show: bool) -> Self {
        Self { show_summary: show, ..self }
    }

    /// Whether to use colours and styles such as bold.
    pub fn color(self, color: bool) -> Self {
        Self { color: Some(color), ..self }
    }

    /// Whether to redraw what is unfinished. Otherwise lines are only ever appended.
    pub fn live(self, live: bool) -> Self {
        Self { live: Some(live), ..self }
    }

    /// Whether to hide the cursor while something is unfinished. Off by default, because a process
    /// that Ctrl-C kills cannot bring it back: turn it on if yours handles that signal.
    pub fn hide_cursor(self, hide: bool) -> Self {
        Self { hide_cursor: hide, ..self }
    }

    /// A fixed size.
    pub fn size(self, columns: u16, rows: u16) -> Self {
        self.size_with(move || Some((columns, rows)))
    }

    /// A size that can change: `read` gives columns and rows, and is asked before each draw.
    pub fn size_with(self, read: impl Fn() -> Option<(u16, u16)> + Send + Sync + 'static) -> Self {
        Self { size: Some(Arc::new(read)), ..self }
    }

    pub(crate) fn has_color(&self) -> bool {
        self.color == Some(true)
    }

    pub(crate) fn is_live(&self) -> bool {
        self.live == Some(true)
    }

    /// Columns and rows. A terminal that nobody has sized reports zeros.
    pub(crate) fn read_size(&self) -> (usize, usize) {
        let size = self.size.as_ref().and_then(|read| read());
        let (columns, rows) = size.filter(|size| size.0 > 0 && size.1 > 0).unwrap_or((80, 24));
        (columns.into(), rows.into())
    }
}

impl fmt::Debug for RenderOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RenderOptions")
            .field("show_input", &self.show_input)
            .field("show_tool_output", &self.show_tool_output)
            .field("show_reasoning", &self.show_reasoning)
            .field("show_summary", &self.show_summary)
            .field("hide_cursor", &self.hide_cursor)
            .field("color", &self.color)
            .field("live", &self.live)
            .finish_non_exhaustive()
    }
}
