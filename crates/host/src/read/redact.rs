//! What an end user is not shown: `context`, instructions, tool definitions, settings, and the
//! details of failures, which quote providers, tools and the operator's own systems.
//!
//! Events are edited as JSON, by the names of their fields, so the rules also hold for events of a
//! newer version. Every event keeps its `seq`, and deltas are never parsed.

use runstream_agent::upstream_code;
use runstream_protocol::{
    Ending, RunOptions,
    api::{Page, RunInfo, SessionInfo},
};
use runstream_store::{Lines, Result};
use serde_json::{Map, Value};

use crate::HostError;

/// The options that a client needs to follow a run.
const SHOWN_OPTIONS: [&str; 5] = ["ask", "client_tools", "max_steps", "metadata", "output_schema"];
/// Failures whose messages are written for the user.
const SHOWN_FAILURES: [&str; 7] = [
    Ending::BUDGET,
    Ending::GUARDRAIL,
    "cancelled",
    "empty_input",
    "quota_exceeded",
    upstream_code::INTERRUPTED,
    upstream_code::REPORTED,
];
/// Failures of a call whose messages are the runtime's own.
const SHOWN_CALL_FAILURES: [&str; 4] =
    ["invalid_arguments", "not_started", "outcome_unknown", "timeout"];

fn without_details(code: &str) -> String {
    format!("Something went wrong ({code}). The server's operator can see the details.")
}

/// Something that a [`Tenant`](crate::Tenant) gives.
pub(crate) trait Redact: Sized {
    fn redact(self) -> Result<Self>;
}

impl Redact for RunInfo {
    fn redact(mut self) -> Result<Self> {
        if let Some(error) = self.error.as_mut().filter(|it| !SHOWN_FAILURES.contains(&&*it.code)) {
            error.message = without_details(&error.code);
        }
        Ok(self)
    }
}

impl Redact for RunOptions {
    fn redact(self) -> Result<Self> {
        Ok(self.retain(|name| SHOWN_OPTIONS.contains(&name))?)
    }
}

impl Redact for SessionInfo {
    fn redact(mut self) -> Result<Self> {
        self.context = None;
        Ok(self)
    }
}

impl<T: Redact> Redact for Page<T> {
    fn redact(self) -> Result<Self> {
        let data = self.data.into_iter().map(T::redact).collect::<Result<_>>()?;
        Ok(Self::new(data, self.next_cursor))
    }
}

/// Lines that need no change stay shared with the other readers.
impl Redact for Lines {
    fn redact(self) -> Result<Self> {
        let (mut bytes, mut copied) = (Vec::new(), self.after());
        for line in self.iter().filter(|line| !line.provisional) {
            let mut event = serde_json::from_slice(line.json)?;
            if redact_event(&mut event) {
                bytes.extend_from_slice(self.slice(copied, line.seq - 1).bytes());
                serde_json::to_writer(&mut bytes, &event)?;
                bytes.push(b'\n');
                copied = line.seq;
            }
        }
        if bytes.is_empty() {
            return Ok(self);
        }
        bytes.extend_from_slice(self.slice(copied, self.last()).bytes());
        Ok(Self::new(self.after(), bytes))
    }
}

/// Says whether the event may have changed.
fn redact_event(event: &mut Map<String, Value>) -> bool {
    let text = |name| event.get(name).and_then(Value::as_str).unwrap_or_default();
    let is_call_failure = text("type") == "tool_failed";
    let is_tools = !text("call_id").is_empty() && text("level") != "info";
    let is_diagnosis = text("type") == "log" && (is_tools || text("level") == "error");
    let mut has_changed = is_diagnosis;
    if is_diagnosis {
        event.insert("title".into(), "A note for the server's operator".into());
        event.insert("content".into(), "".into());
    }
    event.retain(|name, value| {
        match (name.as_str(), value) {
            (
                "context" | "fields" | "instructions" | "settings" | "tool_definitions" | "trace",
                _,
            ) => {
                has_changed = true;
                return false;
            }
            ("event", Value::Object(inner)) => has_changed |= redact_event(inner),
            ("input", Value::Array(messages)) => {
                messages.retain(|message| message["role"] != "system");
                has_changed = true;
            }
            ("options", Value::Object(options)) => {
                options.retain(|name, _| SHOWN_OPTIONS.contains(&name.as_str()));
                has_changed = true;
            }
            ("error", Value::Object(error)) => {
                let code = error.get("code").and_then(Value::as_str).unwrap_or_default();
                let is_shown = SHOWN_FAILURES.contains(&code)
                    || is_call_failure && SHOWN_CALL_FAILURES.contains(&code);
                if !is_shown {
                    error.insert("message".into(), without_details(code).into());
                    has_changed = true;
                }
            }
            _ => {}
        }
        true
    });
    has_changed
}

impl HostError {
    /// The error as an end user may see it. What it leaves out goes to the log.
    #[doc(hidden)]
    #[must_use]
    pub fn redacted(self) -> Self {
        let Self::Store(cause) = &self else { return self };
        tracing::warn!(cause, "The store failed a request.");
        Self::Store(without_details(self.code()))
    }
}
