//! What a hook is given at each point. It may change the public fields.

use std::sync::Arc;

use runstream_protocol::{CallId, Ending, ErrorInfo, File, Message, Status, StopReason, Summary};
use serde_json::Value;

use crate::{Agent, Permission, ReasoningEffort, RunContext, ToolChoice};

/// A model call that is about to be made. Changes hold for this step alone.
#[derive(Clone, Debug)]
pub struct BeforeModel {
    /// The name of the model to ask: the agent's own, or one of its `models`.
    pub model: String,
    /// The system prompt. The request to fit an output schema is added after it.
    pub instructions: String,
    /// The names of the agent's tools and sub-agents that are offered. A call of any other is
    /// refused. The caller's `client_tools` are always offered.
    pub tools: Vec<String>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The most tokens that the response may have.
    pub max_output_tokens: Option<u32>,
    /// How hard the model thinks.
    pub reasoning_effort: Option<ReasoningEffort>,
    /// Whether it must call a tool.
    pub tool_choice: ToolChoice,
    pub(crate) run: RunContext,
    pub(crate) step: u32,
    pub(crate) messages: Arc<[Message]>,
    pub(crate) summary: Summary,
    pub(crate) agent: Agent,
    /// The run's options name a model.
    pub(crate) has_chosen_model: bool,
}

impl BeforeModel {
    /// The run.
    pub fn run(&self) -> &RunContext {
        &self.run
    }

    /// The step's number, from 1.
    pub fn step(&self) -> u32 {
        self.step
    }

    /// The conversation so far.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// What the run has used so far.
    pub fn summary(&self) -> Summary {
        self.summary
    }
}

/// A call that fits its tool's schema, and that no deny rule matches.
#[derive(Clone, Debug)]
pub struct BeforeTool {
    /// What the tool is given. If they are changed, the schema and the rules check them again.
    pub arguments: Value,
    pub(crate) run: RunContext,
    pub(crate) call_id: CallId,
    pub(crate) tool: String,
    pub(crate) permission: Permission,
    /// What this hook has said.
    pub(crate) verdict: Option<Permission>,
}

impl BeforeTool {
    /// The run.
    pub fn run(&self) -> &RunContext {
        &self.run
    }

    /// The call's id.
    pub fn call_id(&self) -> &CallId {
        &self.call_id
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// What becomes of the call as things stand, by the rules and the hooks so far.
    pub fn permission(&self) -> &Permission {
        self.verdict.as_ref().unwrap_or(&self.permission)
    }

    /// Lets it run without approval.
    pub fn allow(&mut self) {
        self.verdict = Some(Permission::Allow);
    }

    /// Has it wait for approval.
    pub fn ask(&mut self) {
        self.verdict = Some(Permission::Ask);
    }

    /// Refuses it, and tells the model why. No later hook is asked.
    pub fn deny(&mut self, reason: impl Into<String>) {
        self.verdict = Some(Permission::Deny(reason.into()));
    }
}

/// The result of a call, before it is logged and the model sees it.
#[derive(Clone, Debug)]
pub struct AfterTool {
    /// The output, or the error's message.
    pub output: String,
    /// Images and documents that go with the output.
    pub files: Vec<File>,
    /// Whether the call failed.
    pub is_error: bool,
    pub(crate) run: RunContext,
    pub(crate) call_id: CallId,
    pub(crate) tool: String,
    pub(crate) arguments: Value,
    pub(crate) denial: Option<String>,
}

impl AfterTool {
    /// The run.
    pub fn run(&self) -> &RunContext {
        &self.run
    }

    /// The call's id.
    pub fn call_id(&self) -> &CallId {
        &self.call_id
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// What the tool was given.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// Withholds the result, and tells the model why. No later hook is asked.
    pub fn deny(&mut self, reason: impl AsRef<str>) {
        let reason = reason.as_ref();
        self.denial = Some(format!("The call ran, and its output was withheld: {reason}"));
    }
}

/// A run that is about to end.
#[derive(Clone, Debug)]
pub struct AfterRun {
    pub(crate) run: RunContext,
    pub(crate) ending: Ending,
    pub(crate) output: String,
    pub(crate) summary: Summary,
}

impl AfterRun {
    /// The run.
    pub fn run(&self) -> &RunContext {
        &self.run
    }

    /// Completed, failed or cancelled.
    pub fn status(&self) -> Status {
        self.ending.status()
    }

    /// Why it ends.
    pub fn stop_reason(&self) -> StopReason {
        self.ending.stop_reason
    }

    /// Present if it has failed.
    pub fn error(&self) -> Option<&ErrorInfo> {
        self.ending.error.as_ref()
    }

    /// The last step's text.
    pub fn output(&self) -> &str {
        &self.output
    }

    /// What it has used, its sub-agents included.
    pub fn summary(&self) -> Summary {
        self.summary
    }
}
