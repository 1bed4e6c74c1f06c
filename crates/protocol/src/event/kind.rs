//! Every type of event, with its fields.

use std::sync::Arc;

use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Event, LOG_VERSION, UnknownEvent};
use crate::{
    CallId, Data, Decision, DelegationId, ErrorInfo, FailureKind, File, Finish, InputReason,
    InputRequest, Level, Message, MessageSource, ProviderToolCall, ProviderToolResult,
    ResumeReason, RunOptions, SessionId, SetAside, Source, Status, StepSettings, StopReason,
    TraceContext, Usage, is_default, newer,
};

/// What an [`Event`] says. Provisional events are for showing, and a later event replaces them.
#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, new, strum::IntoStaticStr, strum::VariantNames,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(remote = "Self", tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// Always first.
    #[non_exhaustive]
    RunStarted {
        /// The log's format version.
        #[new(value = "LOG_VERSION")]
        version: u32,
        /// The agent's name.
        #[new(into)]
        agent: String,
        /// This turn's messages, without the history before them.
        #[serde(deserialize_with = "newer::messages")]
        input: Vec<Message>,
        /// What was set for this run alone.
        #[serde(default, deserialize_with = "newer::options")]
        options: Box<RunOptions>,
        /// The caller's data for tools, hooks and templates. The model sees only what those pass on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        context: Option<Value>,
        /// The conversation that the run belongs to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        session_id: Option<SessionId>,
        /// The user that the run is for.
        #[new(default)]
        #[serde(default, skip_serializing_if = "Option::is_none")]
        user: Option<String>,
        /// The span that asked a host for the run, which is the parent of the run's own.
        #[new(default)]
        #[serde(default, skip_serializing_if = "Option::is_none")]
        trace: Option<Box<TraceContext>>,
        /// Present if the agent runs elsewhere: the format that it speaks, such as `ai-sdk`.
        #[new(default)]
        #[serde(default, skip_serializing_if = "Option::is_none")]
        format: Option<Box<str>>,
        /// The answer must be JSON that fits an output schema, the agent's or the run's.
        #[new(default)]
        #[serde(default, skip_serializing_if = "is_default")]
        structured: bool,
    },
    /// An attempt at a model call is about to start. A barrier.
    #[non_exhaustive]
    StepStarted {
        /// Counts from 1. Another attempt at the same step has the same number.
        step: u32,
        /// The model's name.
        #[new(into)]
        model: String,
        /// Which of the agent's fallback models this is, from 1; 0 for its first choice.
        #[serde(default, skip_serializing_if = "is_default")]
        fallback: u32,
        /// About how large the prompt is. It is what the attempt counts for if a crash loses it.
        #[new(default)]
        #[serde(default, skip_serializing_if = "is_default")]
        estimated_input_tokens: u64,
        /// No later step could answer a steering message, so the run takes none from here on.
        #[new(default)]
        #[serde(default, skip_serializing_if = "is_default")]
        last: bool,
        /// An outside agent goes on with a step whose first part has been logged. No barrier.
        #[new(default)]
        #[serde(default, skip_serializing_if = "is_default")]
        continues: bool,
        /// The instructions that the model is given, if they differ from the run's last attempt.
        /// A run begins with none.
        #[new(default)]
        #[serde(default, skip_serializing_if = "Option::is_none")]
        instructions: Option<Arc<str>>,
        /// The tools that the model is offered, if they differ from the run's last attempt. A run
        /// begins with none. It is a JSON list in one text, so that a store can keep one copy.
        #[new(default)]
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tool_definitions: Option<Arc<str>>,
        /// Present if any is set, or if hooks have prepared the step.
        #[new(default)]
        #[serde(default, skip_serializing_if = "Option::is_none")]
        settings: Option<Box<StepSettings>>,
        /// What this attempt alone leaves out of the model's view: files that the model does not
        /// take, and parts that its provider may have refused. They are applied in order.
        #[new(default)]
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left_out: Vec<SetAside>,
    },
    /// A piece of the answer. Provisional.
    #[non_exhaustive]
    TextDelta {
        /// Never empty.
        #[new(into)]
        text: String,
    },
    /// A piece of the model's thinking. Provisional.
    #[non_exhaustive]
    ReasoningDelta {
        /// Never empty.
        #[new(into)]
        text: String,
    },
    /// A block of visible thinking is whole. Provisional.
    #[non_exhaustive]
    ReasoningCompleted {
        /// The whole block.
        #[new(into)]
        text: String,
    },
    /// A piece of a call's arguments, as the model writes them. Provisional.
    #[non_exhaustive]
    ToolInputDelta {
        /// The id that the call will have if it is completed.
        call_id: CallId,
        /// The tool's name.
        #[new(into)]
        tool: String,
        /// A piece of JSON text.
        #[new(into)]
        text: String,
    },
    /// The text so far cites a source. Provisional.
    #[non_exhaustive]
    SourceCited {
        /// Its place is counted in all the text of the attempt.
        source: Box<Source>,
    },
    /// The model's provider runs a call itself. The loop never does. Provisional.
    #[non_exhaustive]
    ProviderToolCalled {
        /// The call.
        #[serde(flatten)]
        call: Box<ProviderToolCall>,
    },
    /// A call that the provider ran has ended, perhaps one of an earlier step. Provisional.
    #[non_exhaustive]
    ProviderToolCompleted {
        /// What came of it.
        #[serde(flatten)]
        result: Box<ProviderToolResult>,
    },
    /// The attempt failed and its provisional events are void. The step will be tried again.
    #[non_exhaustive]
    StepDiscarded {
        /// What went wrong.
        error: ErrorInfo,
        /// The wait before the next attempt.
        retry_in_ms: u64,
        /// What the attempt used.
        usage: Usage,
    },
    /// The model's whole response. It replaces the step's provisional events.
    #[non_exhaustive]
    AssistantMessage {
        /// The response. After a failure or a cancel, what was said so far, with no calls.
        #[serde(deserialize_with = "newer::message")]
        message: Message,
        /// How it ended.
        finish: Finish,
        /// What the attempt used.
        usage: Usage,
        /// The runtime wrote it, not the model: the fallback message at the step limit.
        #[serde(default, skip_serializing_if = "is_default")]
        synthetic: bool,
        /// Tools whose calls the output limit cut off. They are not in `message`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        cut_off: Vec<String>,
        /// Why the run ends here, if it fails; or with a refusal, what the provider's filter said.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<ErrorInfo>,
    },
    /// A call waits for a decision. Those that need not wait for its effects go on.
    #[non_exhaustive]
    InputRequested {
        /// The call to decide on.
        call_id: CallId,
        /// The tool's name.
        #[new(into)]
        tool: String,
        /// Exactly what the tool would be given.
        arguments: Value,
        /// What is wanted.
        reason: InputReason,
        /// For an approval, the narrowest permission rule that covers the call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rule: Option<String>,
        /// For an approval, why the call asks though a rule may seem to allow it.
        #[new(default)]
        #[serde(default, skip_serializing_if = "Option::is_none")]
        caution: Option<String>,
        /// What the tool says, if it is the tool that asks.
        #[new(default)]
        #[serde(flatten)]
        prompt: Box<crate::Prompt>,
    },
    /// A request for input was decided. The first decision wins.
    #[non_exhaustive]
    InputReceived {
        /// The call.
        call_id: CallId,
        /// The decision.
        #[serde(flatten)]
        decision: Decision,
    },
    /// A call is valid, permitted and about to run. A barrier.
    ///
    /// Not sent for a call that is refused, nor for a question or a client's tool.
    #[non_exhaustive]
    ToolCalled {
        /// The call.
        call_id: CallId,
        /// The tool's name.
        #[new(into)]
        tool: String,
        /// What the tool is given.
        arguments: Value,
        /// The call may be started again after a crash.
        retry_safe: bool,
    },
    /// A piece of a running tool's output. Provisional.
    #[non_exhaustive]
    ToolOutputDelta {
        /// The call.
        call_id: CallId,
        /// The output.
        #[new(into)]
        text: String,
        /// The tool's own data about it, such as progress.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        metadata: Option<Value>,
    },
    /// A call's result. It replaces the call's deltas.
    #[non_exhaustive]
    ToolCompleted {
        /// The call.
        call_id: CallId,
        /// The tool's name.
        #[new(into)]
        tool: String,
        /// What the model sees.
        #[new(into)]
        output: String,
        /// Images and documents that the model sees with it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        files: Vec<File>,
        /// How long the tool ran.
        duration_ms: u64,
    },
    /// A call has no output. The model is told why and goes on.
    #[non_exhaustive]
    ToolFailed {
        /// The call.
        call_id: CallId,
        /// The tool's name.
        #[new(into)]
        tool: String,
        /// The kind of failure.
        kind: FailureKind,
        /// The failure, with `kind` as its code.
        error: ErrorInfo,
        /// How long the tool ran.
        duration_ms: u64,
    },
    /// A rule, a hook, a guardrail or a person refused a call.
    #[non_exhaustive]
    ToolDenied {
        /// The call.
        call_id: CallId,
        /// The tool's name.
        #[new(into)]
        tool: String,
        /// What the model is told.
        #[new(into)]
        reason: String,
    },
    /// A note from the runtime or a tool. The model does not see it.
    #[non_exhaustive]
    Log {
        /// How much it matters.
        level: Level,
        /// One line.
        #[new(into)]
        title: String,
        /// The detail.
        #[new(into)]
        content: String,
        /// The call whose tool wrote it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call_id: Option<CallId>,
    },
    /// A value for the front end, from a tool or an outside agent. No model sees it.
    #[non_exhaustive]
    Data {
        /// The value and its name.
        #[serde(flatten)]
        data: Box<Data>,
    },
    /// A message joins the conversation in mid-run, after the results of any open calls.
    #[non_exhaustive]
    UserMessage {
        /// The message.
        #[serde(deserialize_with = "newer::message")]
        message: Message,
        /// Who it is from.
        source: MessageSource,
        /// It is steering that the run is ending without an answer to. The next turn's model sees it.
        #[new(default)]
        #[serde(default, skip_serializing_if = "is_default")]
        unanswered: bool,
    },
    /// A sub-agent is about to start. A barrier.
    #[non_exhaustive]
    DelegationStarted {
        /// Names the task.
        delegation_id: DelegationId,
        /// The call that it will answer.
        call_id: CallId,
        /// The sub-agent's name.
        #[new(into)]
        agent: String,
        /// What it is asked to do.
        #[new(into)]
        task: String,
    },
    /// One event of a sub-agent's own log, wrapped so that no reader takes it for the answer.
    #[non_exhaustive]
    DelegationEvent {
        /// The task.
        delegation_id: DelegationId,
        /// The sub-agent's event.
        event: Box<Event>,
    },
    /// A sub-agent has ended. Its call's result follows.
    #[non_exhaustive]
    DelegationCompleted {
        /// The task.
        delegation_id: DelegationId,
        /// How it ended.
        status: Status,
        /// Its output.
        #[new(into)]
        result: String,
        /// What it used. The wrapped events have already counted this.
        usage: Usage,
    },
    /// The start of the model's view is now a summary. The log keeps everything.
    #[non_exhaustive]
    ContextCompacted {
        /// The view's size before.
        tokens_before: u64,
        /// Its estimated size now.
        tokens_after: u64,
        /// The summary.
        #[new(into)]
        summary: String,
        /// How many messages it replaces, from the start of the view as it stood.
        through: usize,
        /// What writing it used.
        usage: Usage,
        /// The name of the model that was asked. It is empty in older logs.
        #[new(default)]
        #[serde(default, skip_serializing_if = "String::is_empty")]
        model: String,
    },
    /// No summary could be written, and the model's view is as it was.
    #[non_exhaustive]
    CompactionFailed {
        /// What went wrong.
        error: ErrorInfo,
        /// What the attempt used.
        usage: Usage,
        /// The name of the model that was asked. It is empty in older logs.
        #[new(default)]
        #[serde(default, skip_serializing_if = "String::is_empty")]
        model: String,
    },
    /// The provider refused the conversation, and took it without these parts. From now on the
    /// model sees a note in their place. The log keeps everything.
    #[non_exhaustive]
    ContextSetAside {
        /// What the model no longer sees. Each is applied to the view that the one before it left.
        parts: Vec<SetAside>,
        /// A sentence that tells the user.
        #[new(into)]
        notice: String,
        /// The refusal.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<ErrorInfo>,
    },
    /// Nothing can go on without input.
    #[non_exhaustive]
    RunPaused {
        /// The open requests, at every depth.
        pending: Vec<InputRequest>,
    },
    /// The run was stopped with its log left open, for another process to continue.
    #[non_exhaustive]
    RunSuspended {},
    /// The run goes on from its log. All open provisional events are void.
    #[non_exhaustive]
    RunResumed {
        /// Why it had stopped.
        reason: ResumeReason,
        /// An estimate for the model call that was in flight, if there was one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
    },
    /// Totals, sub-agents included. `run_completed` comes next.
    #[non_exhaustive]
    RunSummary {
        /// Steps begun. A step that is tried again counts once.
        steps: u32,
        /// Calls that a model made, whether or not they ran.
        tool_calls: u32,
        /// Over every attempt and compaction.
        usage: Usage,
        /// Working time, without pauses and waits for input.
        duration_ms: u64,
        /// Why the run ends.
        stop_reason: StopReason,
    },
    /// Always last, exactly once.
    #[non_exhaustive]
    RunCompleted {
        /// Completed, failed or cancelled.
        status: Status,
        /// Why.
        stop_reason: StopReason,
        /// The last step's text.
        #[new(into)]
        output: String,
        /// Present when the run failed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<ErrorInfo>,
    },
    /// An event from a newer version. It is written out again as it came.
    #[serde(skip)]
    #[strum(serialize = "")]
    Unknown(UnknownEvent),
}
