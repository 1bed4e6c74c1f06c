//! The one-line description of each event.

use std::fmt::{self, Display, Formatter, Write};

use crate::{Decision, Event, EventKind};

const EXCERPT_CHARS: usize = 120;

/// Outside text made fit for one line: short, with control characters written as escapes.
struct Excerpt<'a>(&'a str);

impl Display for Excerpt<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut chars = self.0.chars();
        for c in chars.by_ref().take(EXCERPT_CHARS) {
            let moves_text = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || moves_text {
                write!(f, "{}", c.escape_default())?;
            } else {
                f.write_char(c)?;
            }
        }
        if chars.next().is_some() { f.write_char('…') } else { Ok(()) }
    }
}

/// A number and its noun, such as `1 step` or `2 steps`.
struct Count(u64, &'static str);

impl Display for Count {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

impl Display for Event {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)
    }
}

impl Display for EventKind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use Excerpt as X;
        match self {
            Self::RunStarted { agent, .. } => write!(f, "Run started: {}", X(agent)),
            Self::StepStarted { step, model, .. } => write!(f, "Step {step} started: {}", X(model)),
            Self::TextDelta { text } => write!(f, "Text: {}", X(text)),
            Self::ReasoningDelta { text } => write!(f, "Reasoning: {}", X(text)),
            Self::ReasoningCompleted { text } => write!(f, "Reasoning completed: {}", X(text)),
            Self::ToolInputDelta { tool, text, .. } => {
                write!(f, "Tool input for {}: {}", X(tool), X(text))
            }
            Self::SourceCited { source } => write!(f, "Source: {}", X(source.label())),
            Self::ProviderToolCalled { call } => {
                write!(f, "Provider's tool called: {}", X(&call.tool))
            }
            Self::ProviderToolCompleted { result } => {
                let outcome = if result.is_error { "failed" } else { "completed" };
                write!(f, "Provider's tool {outcome}: {}", X(&result.tool))
            }
            Self::StepDiscarded { error, retry_in_ms, .. } => {
                write!(f, "Step discarded, next try in {retry_in_ms} ms: {}", X(&error.message))
            }
            Self::AssistantMessage { message, finish, .. } => match message.text() {
                text if text.is_empty() => write!(f, "Assistant message ({finish})"),
                text => write!(f, "Assistant message ({finish}): {}", X(&text)),
            },
            Self::InputRequested { tool, reason, .. } => {
                write!(f, "Input requested ({reason}): {}", X(tool))
            }
            Self::InputReceived { decision, .. } => f.write_str(match decision {
                Decision::Approve { .. } => "Input received: approved",
                Decision::Deny { .. } => "Input received: denied",
                Decision::Answer { .. } => "Input received: answered",
            }),
            Self::ToolCalled { tool, .. } => write!(f, "Tool called: {}", X(tool)),
            Self::ToolOutputDelta { text, .. } => write!(f, "Tool output: {}", X(text)),
            Self::ToolCompleted { tool, duration_ms, .. } => {
                write!(f, "Tool completed: {} ({duration_ms} ms)", X(tool))
            }
            Self::ToolFailed { tool, error, .. } => {
                write!(f, "Tool failed: {}: {}", X(tool), X(&error.message))
            }
            Self::ToolDenied { tool, reason, .. } => {
                write!(f, "Tool denied: {}: {}", X(tool), X(reason))
            }
            Self::Log { level, title, .. } => write!(f, "Log ({level}): {}", X(title)),
            Self::Data { data } => {
                write!(f, "Data ({}): {}", X(&data.name), X(&data.value.to_string()))
            }
            Self::UserMessage { message, unanswered: true, .. } => {
                write!(f, "Message that was not answered: {}", X(&message.text()))
            }
            Self::UserMessage { message, source, .. } => {
                write!(f, "Message from the {source}: {}", X(&message.text()))
            }
            Self::DelegationStarted { agent, task, .. } => {
                write!(f, "Delegation started: {}: {}", X(agent), X(task))
            }
            Self::DelegationEvent { event, .. } => write!(f, "Sub-agent: {event}"),
            Self::DelegationCompleted { status, .. } => write!(f, "Delegation ended: {status}"),
            Self::ContextCompacted { tokens_before, tokens_after, .. } => {
                write!(f, "Context compacted: {tokens_before} to {tokens_after} tokens")
            }
            Self::CompactionFailed { error, .. } => {
                write!(f, "Compaction failed: {}", X(&error.message))
            }
            Self::ContextSetAside { notice, .. } => write!(f, "Context set aside: {}", X(notice)),
            Self::RunPaused { pending } => {
                write!(f, "Run paused: {} waiting", Count(pending.len() as u64, "call"))
            }
            Self::RunSuspended {} => f.write_str("Run suspended"),
            Self::RunResumed { reason, .. } => write!(f, "Run resumed: {reason}"),
            Self::RunSummary { steps, tool_calls, usage, duration_ms, .. } => write!(
                f,
                "Run summary: {}, {}, {}, {duration_ms} ms",
                Count((*steps).into(), "step"),
                Count((*tool_calls).into(), "tool call"),
                Count(usage.total_tokens(), "token"),
            ),
            Self::RunCompleted { status, error: Some(error), .. } => {
                write!(f, "Run {status}: {}", X(&error.message))
            }
            Self::RunCompleted { status, stop_reason, .. } => {
                write!(f, "Run {status} ({stop_reason})")
            }
            Self::Unknown(_) => write!(f, "Unknown event: {}", X(self.type_name())),
        }
    }
}
