//! The settings that need no trust. Any setting that is not listed here needs it.

use std::{
    net::SocketAddr,
    path::{Component, Path},
};

use serde_json::Value;

use crate::config::{models::EMBEDDED, source::Source};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Harmless,
    /// It gives nothing by itself, but shapes or narrows what its section gives. To take it out of
    /// a trusted section is therefore a change.
    Qualifier,
    NeedsTrust,
}

/// Judges the settings of one file.
pub(super) struct Judge<'a> {
    pub(super) source: &'a Source,
    /// The real path of the file's folder.
    pub(super) folder: &'a Path,
}

impl Judge<'_> {
    /// `kind` is the first word of the section's header, and is empty above all sections.
    pub(super) fn class(&self, kind: &str, setting: &str, value: &Value) -> Class {
        let is_harmless = match (kind, setting) {
            ("agents", "ask" | "deny" | "shell.hide_env" | "format" | "retry_safe")
            | ("providers", "api")
            | ("tools", "needs_approval" | "read_only" | "retry_safe") => return Class::Qualifier,
            // The other forms can take a file, or a part of one, off the list.
            ("agents", "secret_files") if all_texts(value, |it| !it.contains(['!', ':'])) => {
                return Class::Qualifier;
            }

            (
                "agents",
                "description"
                | "instructions"
                | "instructions_template"
                | "agents_md"
                | "tools"
                | "mcp"
                | "delegates"
                | "guardrails"
                | "budget"
                | "output_schema"
                | "temperature"
                | "max_output_tokens"
                | "reasoning_effort"
                | "tool_choice"
                | "max_steps"
                | "max_steps_message"
                | "max_retries"
                | "retry_delay"
                | "max_parallel_tools"
                | "tool_search_threshold"
                | "tool_timeout"
                | "max_tool_output"
                | "context_window"
                | "compaction"
                | "idle_timeout"
                | "shell.timeout",
            )
            | (
                "providers",
                "stream"
                | "prompt_caching"
                | "connect_timeout"
                | "first_token_timeout"
                | "idle_timeout",
            )
            | ("models", "context_window" | "price")
            | ("tools", "description" | "parameters" | "client" | "timeout")
            | ("mcp", "timeout" | "startup_timeout")
            | (
                "guardrails",
                "secrets" | "patterns" | "action" | "reason" | "replacement" | "on" | "tools",
            )
            | (
                "server",
                "max_running" | "max_queued" | "max_queued_bytes" | "max_running_bytes"
                | "max_file_bytes" | "quota.tokens" | "quota.cost_usd" | "quota.runs" | "quota.per"
                | "quota.running" | "max_connections" | "max_crashes" | "heartbeat"
                | "client_timeout" | "shutdown_grace",
            ) => true,

            ("", "mcp_files")
            | ("agents", "allow" | "readable" | "shell.readable" | "shell.writable") => {
                value.as_array().is_some_and(Vec::is_empty)
            }
            ("agents", "shell.background") => value == 0,
            ("agents", "skills") => all_texts(value, |path| {
                self.source.resolve(path).canonicalize().is_ok_and(|it| it.starts_with(self.folder))
            }),
            ("agents", "shell.sandbox") => value == true,
            ("agents", "shell.network") => value == false,
            ("agents" | "server", "workspace") => value == "private",
            // A preset has its own address, and a provider's section is judged by itself. An
            // embedded model is a download of the file's choice.
            ("agents", "model" | "models" | "fallbacks" | "compaction_model") => {
                all_texts(value, |model| model.split(':').next() != Some(EMBEDDED))
            }
            ("agents", "root") => all_texts(value, |path| self.is_in_plain_view(path, None)),
            ("agents", "instructions_file") => {
                all_texts(value, |path| self.is_in_plain_view(path, Some("md")))
            }
            ("server", "listen") => all_texts(value, |text| {
                text.parse::<SocketAddr>().is_ok_and(|it| it.ip().is_loopback())
            }),
            _ => false,
        };
        if is_harmless { Class::Harmless } else { Class::NeedsTrust }
    }

    /// Whether a path leads, through any links, to a place in the folder that is not hidden.
    fn is_in_plain_view(&self, path: &str, extension: Option<&str>) -> bool {
        let Ok(real) = self.source.resolve(path).canonicalize() else { return false };
        let is_hidden = |part: Component<'_>| part.as_os_str().as_encoded_bytes().starts_with(b".");
        extension.is_none_or(|wanted| real.extension().is_some_and(|it| it == wanted))
            && real.strip_prefix(self.folder).is_ok_and(|rest| !rest.components().any(is_hidden))
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The value if it is text, or the texts that it lists.
pub(super) fn texts(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}

/// Whether the value is text, or a list of texts, of which each passes.
fn all_texts(value: &Value, passes: impl Fn(&str) -> bool) -> bool {
    items(value).iter().all(|item| item.as_str().is_some_and(&passes))
}
