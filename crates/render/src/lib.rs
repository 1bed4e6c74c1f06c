//! Shows a run's events on a terminal.
//!
//! This crate is internal; use it through `runstream`. Events become rows in `view`, with the help
//! of `markdown` and `text`. Only `screen` moves the cursor, and only a `text::Line` writes styles.

mod diff;
mod html;
mod markdown;
mod options;
mod renderer;
mod request;
mod screen;
mod stdio;
mod text;
mod view;

pub use html::HtmlRenderer;
pub use options::RenderOptions;
pub use renderer::StreamRenderer;
pub use request::format_input_request;
pub use stdio::StandardStream;
pub use text::sanitize;

/// Describes an event in one line that is safe to print, such as `Tool called: bash`.
pub fn format_event_line(event: &runstream_protocol::Event) -> String {
    sanitize(&event.to_string())
}
