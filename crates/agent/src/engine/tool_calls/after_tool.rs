//! What a call's result goes through before it is logged: the mask for secrets, the agent's hooks,
//! the guardrails, and the size limit.

use runstream_protocol::{Call, CallId, EventKind, FailureKind, File, Level};

use crate::{
    AfterTool, Secrets, Stage, engine::Engine, excerpt::clip, guardrail::Checks, hook::Hook,
};

const MAX_FILE_BYTES: usize = 20 << 20;

pub(super) struct CallResult {
    pub(super) failure: Option<FailureKind>,
    pub(super) text: String,
    /// How many bytes were dropped from the middle of the text.
    pub(super) missing: u64,
    pub(super) files: Vec<File>,
}

impl CallResult {
    pub(super) fn new(failure: Option<FailureKind>, text: String) -> Self {
        Self { failure, text, missing: 0, files: Vec::new() }
    }

    pub(super) fn into_event(self, call_id: CallId, tool: &str, duration_ms: u64) -> EventKind {
        match self.failure {
            Some(kind) => EventKind::tool_failure(call_id, tool, kind, self.text, duration_ms),
            None => {
                EventKind::new_tool_completed(call_id, tool, self.text, self.files, duration_ms)
            }
        }
    }
}

/// A result that goes no further.
pub(super) struct Withheld {
    /// What the model is told.
    pub(super) reason: String,
    /// The event that tells the operator why a hook failed.
    pub(super) failure: Option<Box<EventKind>>,
}

/// The checks for one call's result.
pub(super) struct Review {
    secrets: Secrets,
    limit: usize,
    guardrails: Checks,
    /// With what they are told of the call. `None` if there are none.
    hooks: Option<(Vec<Hook<AfterTool>>, AfterTool)>,
}

impl Engine {
    pub(super) fn review(&self, call: &Call, guardrails: Checks) -> Review {
        let mut hooks = self.agent.setup.hooks.after_tool.clone();
        hooks.extend((!guardrails.is_empty()).then(|| guardrails.clone().into_hook()));
        let blank = || AfterTool {
            output: String::new(),
            files: Vec::new(),
            is_error: false,
            run: self.run_context(),
            call_id: call.request.call_id.clone(),
            tool: self.toolbox().own_name(&call.request.tool).to_owned(),
            arguments: call.arguments().clone(),
            denial: None,
        };
        Review {
            secrets: self.resources.secrets.clone(),
            limit: self.result_limit(),
            guardrails,
            hooks: (!hooks.is_empty()).then(|| (hooks, blank())),
        }
    }
}

impl Review {
    /// Whether something must see the whole output before any of it is shown.
    pub(super) fn has_hooks(&self) -> bool {
        self.hooks.is_some()
    }

    /// Has the guardrails check text that may quote the output, such as a `log` event's.
    pub(super) async fn screen(&self, mut text: String) -> Result<String, String> {
        self.secrets.mask_in_place(&mut text);
        match &self.hooks {
            Some((_, call)) => self.guardrails.text(text, Stage::ToolOutput(&call.tool)).await,
            None => Ok(text),
        }
    }

    /// As [`Review::screen`], for each string in a value.
    pub(super) async fn screen_json(&self, value: &mut serde_json::Value) -> Result<(), String> {
        self.secrets.mask_json(value);
        let Some((_, call)) = &self.hooks else { return Ok(()) };
        self.guardrails.json(value, Stage::ToolOutput(&call.tool)).await
    }

    /// Secrets are masked before the text is cut, which could otherwise leave half of one.
    pub(super) async fn apply(&self, mut result: CallResult) -> Result<CallResult, Withheld> {
        self.secrets.mask_in_place(&mut result.text);
        if let Some((hooks, blank)) = &self.hooks {
            let (output, files, is_error) = (result.text, result.files, result.failure.is_some());
            let mut seen = AfterTool { output, files, is_error, ..blank.clone() };
            for hook in hooks {
                seen = match hook.call(seen).await {
                    Ok(seen) => seen,
                    Err(why) => {
                        let why = self.screen(why).await.unwrap_or_else(|blocked| blocked);
                        return Err(Withheld {
                            reason: "The call ran, and a hook failed to check its output.".into(),
                            failure: Some(Box::new(hook_failure(blank.call_id.clone(), why))),
                        });
                    }
                };
                if let Some(reason) = seen.denial {
                    return Err(Withheld { reason, failure: None });
                }
                self.secrets.mask_in_place(&mut seen.output);
            }
            let failure = seen.is_error.then(|| result.failure.unwrap_or(FailureKind::Error));
            result = CallResult { failure, text: seen.output, files: seen.files, ..result };
        }
        if result.files.iter().map(|file| file.data.len()).sum::<usize>() > MAX_FILE_BYTES {
            result.files.clear();
            result.text +=
                &format!("\n[Files left out: they are over {} MiB.]", MAX_FILE_BYTES >> 20);
        }
        Ok(CallResult { text: clip(result.text, self.limit, result.missing), missing: 0, ..result })
    }
}

/// The model and end users are told only that a hook failed, since its error may quote anything.
pub(super) fn hook_failure(call_id: CallId, why: String) -> EventKind {
    EventKind::new_log(Level::Error, "A hook failed", why, Some(call_id))
}
