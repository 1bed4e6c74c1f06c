//! What a response has beside its text: its provider's calls, its files, and what it cites.

use runstream_protocol::{EventKind, Message, PartKind, ProviderToolResult, Source};

use super::{
    Scene,
    notes::remark,
    tools::{brief, dim, excerpt},
    units::{bytes, count},
};
use crate::text::{Filter, Line, theme::*};

const TITLE_ROWS: usize = 2;
const OUTPUT_LINES: usize = 4;

/// The events that put a provider's calls in their places in the text, for a reader who had none.
pub(super) fn as_streamed(message: &Message) -> Vec<EventKind> {
    if message.parts.iter().all(|part| part.provider_event().is_none()) {
        return Vec::new();
    }
    let events = message.parts.iter().filter_map(|part| match &part.kind {
        PartKind::Text { text, .. } => Some(EventKind::new_text_delta(text)),
        PartKind::Reasoning { text, .. } => Some(EventKind::new_reasoning_completed(text)),
        _ => part.provider_event(),
    });
    events.collect()
}

impl Scene<'_> {
    pub(super) fn provider_result(&mut self, title: &Line, result: &ProviderToolResult) {
        let (mark, style, verdict) = match (result.is_error, result.sources.len()) {
            (true, _) => ("✗", RED, remark("failed", RED)),
            (_, 0) => ("✓", GREEN, Line::default()),
            (_, found) => ("✓", GREEN, remark(&count(found as u64, "source"), DIM)),
        };
        self.call(mark, style, title, &verdict);
        let is_wanted =
            self.options.show_tool_output && self.path.is_empty() && result.sources.is_empty();
        if result.is_error || is_wanted {
            self.details(excerpt(&result.output, OUTPUT_LINES, 0, dim), 1);
        }
    }

    pub(super) fn attachments(&mut self, message: &Message) {
        for file in message.files() {
            let title = Line::new(&brief(file.name.as_deref().unwrap_or("Made a file")), BOLD);
            let size = bytes(file.data.trim_end_matches('=').len() * 3 / 4);
            let about = format!(" · {}, {size}", brief(&file.media_type));
            self.call("▣", CYAN, &title, &Line::new(&about, DIM));
        }
        // A sub-agent's text is not shown, and nor is what that cites.
        let sources = if self.path.is_empty() { message.sources() } else { Vec::new() };
        if sources.is_empty() {
            return;
        }
        self.page.gap();
        self.page.push(Line::new("Sources", BOLD));
        for (source, number) in Source::distinct(&sources).zip(1..) {
            let mut margin = Line::new(&format!("[{number}] "), DIM);
            if source.title.is_some() || source.link().is_none() {
                self.page.push_hanging(
                    &margin,
                    Line::new(&brief(source.label()), PLAIN),
                    TITLE_ROWS,
                );
                margin = Line::new(&" ".repeat(margin.width()), PLAIN);
            }
            // The terminal wraps a long address, so that it can be copied or opened whole.
            if let Some(link) = source.link() {
                self.page.push(margin.with(&Filter::whole(link), BLUE));
            }
        }
        self.page.gap();
    }
}
