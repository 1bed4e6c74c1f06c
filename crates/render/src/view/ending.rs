//! The last rows of a run.

use runstream_protocol::{ErrorInfo, Status, StopReason, Usage};

use super::units::{count, dollars, duration, tokens};
use crate::{
    sanitize,
    text::{Line, Page, theme::*},
};

pub(super) fn totals(steps: u32, tool_calls: u32, usage: &Usage, duration_ms: u64) -> Vec<String> {
    let about = if usage.estimated { "~" } else { "" };
    let cached = match usage.cache_read_tokens {
        0 => String::new(),
        cached => format!(" ({} cached)", tokens(cached)),
    };
    let (input, output) = (tokens(usage.input_tokens), tokens(usage.output_tokens));
    vec![
        count(steps.into(), "step"),
        count(tool_calls.into(), "tool call"),
        format!("{about}{input} tokens in{cached}, {about}{output} out"),
        usage
            .cost_usd
            .map_or("cost unknown".to_owned(), |cost| format!("{about}{}", dollars(cost))),
        duration(duration_ms),
    ]
}

pub(super) fn draw(
    status: Status,
    reason: StopReason,
    error: Option<&ErrorInfo>,
    totals: &[String],
    page: &mut Page,
) {
    let (mark, verdict, style) = match (status, reason) {
        (Status::Cancelled, _) => ("■ ", "Cancelled", YELLOW),
        (_, StopReason::Answer) if totals.is_empty() => return,
        (_, StopReason::Answer) => ("✓ ", "Done", GREEN),
        (_, StopReason::Length) => ("! ", "Cut off at the output limit", YELLOW),
        (_, StopReason::Refusal) => ("! ", "The model declined", YELLOW),
        (_, StopReason::MaxSteps) => ("! ", "Stopped at the step limit", YELLOW),
        (_, StopReason::Budget) => ("✗ ", "Over budget", RED),
        (_, StopReason::Guardrail) => ("✗ ", "Blocked by a guardrail", RED),
        (Status::Completed, _) => ("! ", "Stopped", YELLOW),
        _ => ("✗ ", "Failed", RED),
    };
    let indent = Line::new("  ", PLAIN);
    // Rows break between figures, so that no number is parted from its unit.
    let (mut margin, mut row) = (Line::new(mark, style), Line::new(verdict, style));
    for total in totals {
        if row.width() + " · ".chars().count() + total.len() <= page.room(indent.width()) {
            row = row.with(" · ", DIM).with(total, DIM);
        } else {
            page.push_hanging(&margin, row, usize::MAX);
            (margin, row) = (indent.clone(), Line::new(total, DIM));
        }
    }
    page.push_hanging(&margin, row, usize::MAX);
    if let Some(error) = error {
        for line in sanitize(&format!("{} ({})", error.message.trim(), error.code)).lines() {
            page.push_hanging(&indent, Line::new(line, RED), usize::MAX);
        }
    }
    page.gap();
}
