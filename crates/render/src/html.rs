//! The rows that a terminal would show, as HTML for a notebook.

use std::{fmt::Write, time::Instant};

use anstyle::{AnsiColor, Color, Effects, Style};
use runstream_protocol::Event;

use crate::{
    RenderOptions,
    text::{Line, Page},
    view::View,
};

/// A notebook is sent the whole of each frame, so one of a run in progress has only its last rows.
const LIVE_ROWS: usize = 200;
const TAIL_ROWS: usize = 60;
const OPENING: &str = "<pre class=\"runstream tex2jax_ignore mathjax_ignore\" \
    style=\"margin:0;line-height:1.3;white-space:pre-wrap\">";

/// Shows runs as one block of HTML, in which nothing from an event is markup.
pub struct HtmlRenderer {
    view: View,
    page: Page,
    finished: Vec<Line>,
    fed_at: Instant,
    is_closed: bool,
}

impl HtmlRenderer {
    /// Of the options, those for colour and live redrawing are ignored.
    pub fn new(options: RenderOptions) -> Self {
        let page = Page::new(options.read_size().0, true);
        let view = View::new(options.color(true).live(true));
        Self { view, page, finished: Vec::new(), fed_at: Instant::now(), is_closed: false }
    }

    /// Takes one event.
    pub fn feed(&mut self, event: &Event) {
        (self.fed_at, self.is_closed) = (Instant::now(), false);
        self.view.apply(event, &mut self.page);
    }

    /// Finishes whatever is unfinished. Frames have every row until the next event.
    pub fn close(&mut self) {
        self.is_closed = true;
        self.view.close(&mut self.page);
    }

    /// What there is to show, as HTML and as plain text.
    pub fn frame(&mut self) -> (String, String) {
        self.finished.extend(self.page.take());
        let (hidden, tail) = match self.is_closed {
            true => (0, Vec::new()),
            false => (
                self.finished.len().saturating_sub(LIVE_ROWS),
                self.view.tail(&self.page, TAIL_ROWS, self.fed_at.elapsed()),
            ),
        };
        let (mut html, mut plain) = (OPENING.to_owned(), String::new());
        if hidden > 0 {
            html += "<span style=\"opacity:.6\">… the rest is shown when the run ends</span>\n";
        }
        for row in self.finished[hidden..].iter().chain(&tail) {
            row.spans().for_each(|(text, style)| write_span(&mut html, text, style));
            html.push('\n');
            let _ = writeln!(plain, "{}", row.text());
        }
        (html + "</pre>", plain)
    }
}

fn write_span(html: &mut String, text: &str, style: Style) {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    if style.is_plain() {
        return html.push_str(&text);
    }
    let effects = [
        (Effects::BOLD, "font-weight:bold;"),
        (Effects::DIMMED, "opacity:.6;"),
        (Effects::ITALIC, "font-style:italic;"),
        (Effects::UNDERLINE, "text-decoration:underline;"),
        (Effects::STRIKETHROUGH, "text-decoration:line-through;"),
    ];
    let held = effects.iter().filter(|(effect, _)| style.get_effects().contains(*effect));
    let effects: String = held.map(|(_, css)| *css).collect();
    let _ = write!(html, "<span style=\"{effects}{}\">{text}</span>", color(style));
}

/// Shades that can be read on a light theme and on a dark one.
fn color(style: Style) -> &'static str {
    match style.get_fg_color() {
        Some(Color::Ansi(AnsiColor::Red)) => "color:#e5484d",
        Some(Color::Ansi(AnsiColor::Green)) => "color:#2f9e44",
        Some(Color::Ansi(AnsiColor::Yellow)) => "color:#b8860b",
        Some(Color::Ansi(AnsiColor::Blue)) => "color:#3b82f6",
        Some(Color::Ansi(AnsiColor::Magenta)) => "color:#b05fd3",
        Some(Color::Ansi(AnsiColor::Cyan)) => "color:#1499a8",
        _ => "",
    }
}
