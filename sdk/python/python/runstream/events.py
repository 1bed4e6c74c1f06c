"""The types of events. To compare `event.type` tells a type checker what `event.payload` holds.

generate_events.py writes this file. Do not edit it.
"""

# fmt: off
from typing import Any, Literal, TypeAlias

from typing_extensions import NotRequired, TypedDict

from ._typed_event import TypedEvent

Role: TypeAlias = Literal["system", "user", "assistant", "tool"]


class ProviderData(TypedDict):
    origin: str
    """Names the provider. Only a model with the same origin reads `data`."""
    data: Any
    """Whatever that provider needs."""


class Source(TypedDict):
    url: NotRequired[str]
    """Where it is on the web. A run logs only `http` and `https` addresses."""
    title: NotRequired[str]
    """The page's title, or the document's name."""
    quote: NotRequired[str]
    """The words of it that are cited."""
    start: NotRequired[int]
    """Where the words that it supports begin, in Unicode code points. Absent if it supports the
    text as a whole."""
    end: NotRequired[int]
    """Where they end. If that is at `start`, it marks a place."""


class TextPart(TypedDict):
    provider: NotRequired[ProviderData]
    """What its provider wants back with it."""
    type: Literal["text"]
    text: str
    """The text."""
    sources: NotRequired[list[Source]]
    """What it cites, with places counted in this part's text."""


class ReasoningPart(TypedDict):
    provider: NotRequired[ProviderData]
    """What its provider wants back with it."""
    type: Literal["reasoning"]
    text: str
    """What can be read of it; empty if it is only encrypted."""


class ToolCallPart(TypedDict):
    provider: NotRequired[ProviderData]
    """What its provider wants back with it."""
    call_id: str
    """The runtime's id for the call."""
    tool: str
    """The tool's name, as the model wrote it."""
    arguments: Any
    """A JSON object."""
    unparsed_arguments: NotRequired[str]
    """What the model wrote, if it was not a JSON object. `arguments` is then `{}`, so that the
    history stays legal, and the call fails without running."""
    type: Literal["tool_call"]


class File(TypedDict):
    media_type: str
    """Such as `image/png` or `application/pdf`."""
    data: str
    """The content, in standard base64."""
    name: NotRequired[str]
    """The file's name."""


class ToolResultPart(TypedDict):
    provider: NotRequired[ProviderData]
    """What its provider wants back with it."""
    call_id: str
    """The call that this answers."""
    tool: str
    """The tool's name."""
    output: str
    """The tool's output, or why there is none."""
    is_error: NotRequired[bool]
    """The call failed or was denied."""
    files: NotRequired[list[File]]
    """Images and documents that the tool returned."""
    type: Literal["tool_result"]


class ProviderToolCallPart(TypedDict):
    provider: NotRequired[ProviderData]
    """What its provider wants back with it."""
    call_id: str
    """The provider's id for the call, or the runtime's if it gave none."""
    tool: str
    """`web_search`, `web_fetch`, `code_execution`, `image_generation`, or the provider's own
    name."""
    arguments: Any
    """A JSON object. It is empty if the provider does not tell."""
    type: Literal["provider_tool_call"]


class ProviderToolResultPart(TypedDict):
    provider: NotRequired[ProviderData]
    """What its provider wants back with it."""
    call_id: str
    """The call."""
    tool: str
    """The tool's name."""
    output: str
    """What can be read of its output, or why it failed. Often empty."""
    is_error: NotRequired[bool]
    """The call failed."""
    sources: NotRequired[list[Source]]
    """What it found or read. The answer need not cite all of it."""
    type: Literal["provider_tool_result"]


class FilePart(TypedDict):
    provider: NotRequired[ProviderData]
    """What its provider wants back with it."""
    media_type: str
    """Such as `image/png` or `application/pdf`."""
    data: str
    """The content, in standard base64."""
    name: NotRequired[str]
    """The file's name."""
    type: Literal["file"]


class DataPart(TypedDict):
    provider: NotRequired[ProviderData]
    """What its provider wants back with it."""
    name: str
    """What kind of value it is, such as `weather`."""
    value: Any
    """Any JSON."""
    id: NotRequired[str]
    """Later data with the same name and id takes its place on the screen."""
    transient: NotRequired[bool]
    """It is for showing as it comes, and is part of no message."""
    call_id: NotRequired[str]
    """The call that it is from, or about."""
    format: NotRequired[str]
    """Present if `value` is a frame of an outside agent's format, such as `ag-ui`."""
    echo: NotRequired[bool]
    """Another event says the same, so only readers of `format` need this one."""
    type: Literal["data"]


class OpaquePart(TypedDict):
    provider: NotRequired[ProviderData]
    """What its provider wants back with it."""
    type: Literal["opaque"]


Part: TypeAlias = TextPart | ReasoningPart | ToolCallPart | ToolResultPart | ProviderToolCallPart | ProviderToolResultPart | FilePart | DataPart | OpaquePart


class Message(TypedDict):
    role: Role
    """Who it is from."""
    parts: list[Part]
    """Its content, in order."""


class Budget(TypedDict):
    tokens: NotRequired[int]
    """Input and output tokens, over every model call."""
    cost_usd: NotRequired[float]
    """Cost in US dollars."""
    time_ms: NotRequired[int]
    """Working time. Time spent paused, or with nothing to do but wait for input, does not count."""


AskMode: TypeAlias = Literal["pause", "wait", "deny"]


class ToolDefinition(TypedDict):
    name: str
    """Up to 64 letters, digits, `_` and `-`."""
    description: str
    """What it does and when to use it."""
    parameters: Any
    """The JSON Schema of its arguments, which are an object."""


ToolChoice: TypeAlias = Literal["auto", "none", "required"] | dict[str, Any]


class RunOptions(TypedDict):
    max_steps: NotRequired[int]
    """In place of the agent's step limit."""
    budget: NotRequired[Budget]
    """Each limit set here takes the place of the agent's."""
    ask: NotRequired[AskMode]
    """What to do when a call needs input."""
    client_tools: NotRequired[list[ToolDefinition]]
    """More tools, whose results the caller supplies."""
    approved: NotRequired[list[str]]
    """Permission rules whose calls count as approved. Deny rules still apply to them."""
    temperature: NotRequired[float]
    """In place of the agent's temperature."""
    max_output_tokens: NotRequired[int]
    """Limits each response. It can lower the agent's limit, and never raises it."""
    reasoning_effort: NotRequired[str]
    """In place of the agent's: how hard the model thinks, such as `low`."""
    no_retry_after_text: NotRequired[bool]
    """For a reader that cannot take text back. A step that fails or is cut off after some text is
    not tried again, and fails the run."""
    compact: NotRequired[bool]
    """The run only replaces the conversation so far with a summary, and needs no input. Its
    `instructions` then say what the summary must keep."""
    metadata: NotRequired[dict[str, Any]]
    """The caller's own notes on the run. Tokens see them, and no model or tool does."""
    stop: NotRequired[list[str]]
    """A response ends before the first of these texts that it holds."""
    tool_choice: NotRequired[ToolChoice]
    """In place of the agent's choice, unless that is `none`."""
    output_schema: NotRequired[Any]
    """A JSON Schema that the answer must fit, as well as the agent's if it has one."""
    instructions: NotRequired[str]
    """Added to the agent's instructions, for this run alone."""
    model: NotRequired[str]
    """In place of the agent's model: the name of one of its `models`."""
    tools: NotRequired[list[str]]
    """The only tools and sub-agents of the agent's that this run has. Its `client_tools` stay."""
    fields: NotRequired[dict[str, Any]]
    """What the front end sent beside its messages, for tools and outside agents. A token can set
    it, so unlike `context` it proves nothing."""
    workspace: NotRequired[str]
    """Names the private workspace that the server gave the run. A request cannot set it."""


class TraceContext(TypedDict):
    traceparent: str
    """The trace's id, the span's id, and whether the trace is sampled."""
    tracestate: NotRequired[str]
    """What tracing vendors add."""


class RunStartedPayload(TypedDict):
    version: int
    """The log's format version."""
    agent: str
    """The agent's name."""
    input: list[Message]
    """This turn's messages, without the history before them."""
    options: RunOptions
    """What was set for this run alone."""
    context: NotRequired[Any]
    """The caller's data for tools, hooks and templates. The model sees only what those pass on."""
    session_id: NotRequired[str]
    """The conversation that the run belongs to."""
    user: NotRequired[str]
    """The user that the run is for."""
    trace: NotRequired[TraceContext]
    """The span that asked a host for the run, which is the parent of the run's own."""
    format: NotRequired[str]
    """Present if the agent runs elsewhere: the format that it speaks, such as `ai-sdk`."""
    structured: NotRequired[bool]
    """The answer must be JSON that fits an output schema, the agent's or the run's."""


class RunStartedEvent(TypedEvent, type="run_started"):
    """Always first."""
    type: Literal["run_started"]
    payload: RunStartedPayload


class StepSettings(TypedDict):
    temperature: NotRequired[float]
    """The sampling temperature."""
    max_output_tokens: NotRequired[int]
    """The most tokens that the response may have."""
    reasoning_effort: NotRequired[str]
    """How hard the model thinks, such as `low`."""
    tool_choice: NotRequired[ToolChoice]
    """Whether it must call a tool."""
    configured: NotRequired[bool]
    """No hook prepared the step, so these are as the agent and the run's options configure them."""
    tools: NotRequired[list[str]]
    """The tools that may be called, if hooks chose some and the model finds them by search."""


class FilesSetAside(TypedDict):
    type: Literal["files"]
    message: int
    """The message."""
    files: list[int]
    """Which of its files, counted from 0."""


class TextSetAside(TypedDict):
    type: Literal["text"]
    message: int
    """The message."""


class ProviderDataSetAside(TypedDict):
    type: Literal["provider_data"]


class MessagesSetAside(TypedDict):
    type: Literal["messages"]
    start: int
    """The first message."""
    end: int
    """The message after the last."""


SetAside: TypeAlias = FilesSetAside | TextSetAside | ProviderDataSetAside | MessagesSetAside


class StepStartedPayload(TypedDict):
    step: int
    """Counts from 1. Another attempt at the same step has the same number."""
    model: str
    """The model's name."""
    fallback: NotRequired[int]
    """Which of the agent's fallback models this is, from 1; 0 for its first choice."""
    estimated_input_tokens: NotRequired[int]
    """About how large the prompt is. It is what the attempt counts for if a crash loses it."""
    last: NotRequired[bool]
    """No later step could answer a steering message, so the run takes none from here on."""
    continues: NotRequired[bool]
    """An outside agent goes on with a step whose first part has been logged. No barrier."""
    instructions: NotRequired[str]
    """The instructions that the model is given, if they differ from the run's last attempt. A run
    begins with none."""
    tool_definitions: NotRequired[str]
    """The tools that the model is offered, if they differ from the run's last attempt. A run begins
    with none. It is a JSON list in one text, so that a store can keep one copy."""
    settings: NotRequired[StepSettings]
    """Present if any is set, or if hooks have prepared the step."""
    left_out: NotRequired[list[SetAside]]
    """What this attempt alone leaves out of the model's view: files that the model does not take,
    and parts that its provider may have refused. They are applied in order."""


class StepStartedEvent(TypedEvent, type="step_started"):
    """An attempt at a model call is about to start. A barrier."""
    type: Literal["step_started"]
    payload: StepStartedPayload


class TextDeltaPayload(TypedDict):
    text: str
    """Never empty."""


class TextDeltaEvent(TypedEvent, type="text_delta"):
    """A piece of the answer. Provisional."""
    type: Literal["text_delta"]
    payload: TextDeltaPayload


class ReasoningDeltaPayload(TypedDict):
    text: str
    """Never empty."""


class ReasoningDeltaEvent(TypedEvent, type="reasoning_delta"):
    """A piece of the model's thinking. Provisional."""
    type: Literal["reasoning_delta"]
    payload: ReasoningDeltaPayload


class ReasoningCompletedPayload(TypedDict):
    text: str
    """The whole block."""


class ReasoningCompletedEvent(TypedEvent, type="reasoning_completed"):
    """A block of visible thinking is whole. Provisional."""
    type: Literal["reasoning_completed"]
    payload: ReasoningCompletedPayload


class ToolInputDeltaPayload(TypedDict):
    call_id: str
    """The id that the call will have if it is completed."""
    tool: str
    """The tool's name."""
    text: str
    """A piece of JSON text."""


class ToolInputDeltaEvent(TypedEvent, type="tool_input_delta"):
    """A piece of a call's arguments, as the model writes them. Provisional."""
    type: Literal["tool_input_delta"]
    payload: ToolInputDeltaPayload


class SourceCitedPayload(TypedDict):
    source: Source
    """Its place is counted in all the text of the attempt."""


class SourceCitedEvent(TypedEvent, type="source_cited"):
    """The text so far cites a source. Provisional."""
    type: Literal["source_cited"]
    payload: SourceCitedPayload


class ProviderToolCalledPayload(TypedDict):
    call_id: str
    """The provider's id for the call, or the runtime's if it gave none."""
    tool: str
    """`web_search`, `web_fetch`, `code_execution`, `image_generation`, or the provider's own
    name."""
    arguments: Any
    """A JSON object. It is empty if the provider does not tell."""


class ProviderToolCalledEvent(TypedEvent, type="provider_tool_called"):
    """The model's provider runs a call itself. The loop never does. Provisional."""
    type: Literal["provider_tool_called"]
    payload: ProviderToolCalledPayload


class ProviderToolCompletedPayload(TypedDict):
    call_id: str
    """The call."""
    tool: str
    """The tool's name."""
    output: str
    """What can be read of its output, or why it failed. Often empty."""
    is_error: NotRequired[bool]
    """The call failed."""
    sources: NotRequired[list[Source]]
    """What it found or read. The answer need not cite all of it."""


class ProviderToolCompletedEvent(TypedEvent, type="provider_tool_completed"):
    """A call that the provider ran has ended, perhaps one of an earlier step. Provisional."""
    type: Literal["provider_tool_completed"]
    payload: ProviderToolCompletedPayload


class ErrorInfo(TypedDict):
    code: str
    """A fixed name for the kind of failure, such as `rate_limited`."""
    message: str
    """The cause, and what to do about it."""


class Usage(TypedDict):
    input_tokens: int
    """The whole prompt, cached tokens included."""
    output_tokens: int
    """The whole response, reasoning included."""
    cache_read_tokens: int
    """Input tokens read from the provider's cache."""
    cache_write_tokens: int
    """Input tokens written to the provider's cache."""
    reasoning_tokens: int
    """Output tokens spent on reasoning."""
    cost_usd: float | None
    """`None` if the price of any of the tokens is unknown."""
    estimated: NotRequired[bool]
    """Some of the figures are the runtime's estimate, because the provider reported none."""


class StepDiscardedPayload(TypedDict):
    error: ErrorInfo
    """What went wrong."""
    retry_in_ms: int
    """The wait before the next attempt."""
    usage: Usage
    """What the attempt used."""


class StepDiscardedEvent(TypedEvent, type="step_discarded"):
    """The attempt failed and its provisional events are void. The step will be tried again."""
    type: Literal["step_discarded"]
    payload: StepDiscardedPayload


Finish: TypeAlias = Literal["stop", "tool_calls", "length", "refusal", "continue", "error", "cancelled"]


class AssistantMessagePayload(TypedDict):
    message: Message
    """The response. After a failure or a cancel, what was said so far, with no calls."""
    finish: Finish
    """How it ended."""
    usage: Usage
    """What the attempt used."""
    synthetic: NotRequired[bool]
    """The runtime wrote it, not the model: the fallback message at the step limit."""
    cut_off: NotRequired[list[str]]
    """Tools whose calls the output limit cut off. They are not in `message`."""
    error: NotRequired[ErrorInfo]
    """Why the run ends here, if it fails; or with a refusal, what the provider's filter said."""


class AssistantMessageEvent(TypedEvent, type="assistant_message"):
    """The model's whole response. It replaces the step's provisional events."""
    type: Literal["assistant_message"]
    payload: AssistantMessagePayload


InputReason: TypeAlias = Literal["approval", "question", "client_tool", "elicitation", "authorization"]


class InputRequestedPayload(TypedDict):
    call_id: str
    """The call to decide on."""
    tool: str
    """The tool's name."""
    arguments: Any
    """Exactly what the tool would be given."""
    reason: InputReason
    """What is wanted."""
    rule: NotRequired[str]
    """For an approval, the narrowest permission rule that covers the call."""
    caution: NotRequired[str]
    """For an approval, why the call asks though a rule may seem to allow it."""
    message: NotRequired[str]
    """What a tool that asks says to the user."""
    schema: NotRequired[dict[str, Any]]
    """The JSON Schema of the form to fill in."""
    url: NotRequired[str]
    """The page for the user to open."""
    state: NotRequired[str]
    """The tool's own note of how far it has come. It means nothing to a client."""


class InputRequestedEvent(TypedEvent, type="input_requested"):
    """A call waits for a decision. Those that need not wait for its effects go on."""
    type: Literal["input_requested"]
    payload: InputRequestedPayload


class ApproveInputReceivedPayload(TypedDict):
    call_id: str
    """The call."""
    action: Literal["approve"]
    arguments: NotRequired[Any]
    """Arguments in place of the model's. They are validated and pass the deny rules again."""
    always: NotRequired[bool]
    """Also approve later calls that the request's `rule` covers."""
    fields: NotRequired[dict[str, Any]]
    """The front end's fields, in place of those that the run has had so far."""


class DenyInputReceivedPayload(TypedDict):
    call_id: str
    """The call."""
    action: Literal["deny"]
    reason: NotRequired[str]
    """What the model is told."""
    cancelled: NotRequired[bool]
    """The user dismissed an elicitation, and did not say no to it."""
    fields: NotRequired[dict[str, Any]]
    """The front end's fields, in place of those that the run has had so far."""


class AnswerInputReceivedPayload(TypedDict):
    call_id: str
    """The call."""
    action: Literal["answer"]
    output: Any
    """A string reaches the model as it is, and any other value as JSON."""
    is_error: NotRequired[bool]
    """The client's tool failed, and `output` says why."""
    fields: NotRequired[dict[str, Any]]
    """The front end's fields, in place of those that the run has had so far."""


InputReceivedPayload: TypeAlias = ApproveInputReceivedPayload | DenyInputReceivedPayload | AnswerInputReceivedPayload


class InputReceivedEvent(TypedEvent, type="input_received"):
    """A request for input was decided. The first decision wins."""
    type: Literal["input_received"]
    payload: InputReceivedPayload


class ToolCalledPayload(TypedDict):
    call_id: str
    """The call."""
    tool: str
    """The tool's name."""
    arguments: Any
    """What the tool is given."""
    retry_safe: bool
    """The call may be started again after a crash."""


class ToolCalledEvent(TypedEvent, type="tool_called"):
    """A call is valid, permitted and about to run. A barrier.  Not sent for a call that is refused,
    nor for a question or a client's tool."""
    type: Literal["tool_called"]
    payload: ToolCalledPayload


class ToolOutputDeltaPayload(TypedDict):
    call_id: str
    """The call."""
    text: str
    """The output."""
    metadata: NotRequired[Any]
    """The tool's own data about it, such as progress."""


class ToolOutputDeltaEvent(TypedEvent, type="tool_output_delta"):
    """A piece of a running tool's output. Provisional."""
    type: Literal["tool_output_delta"]
    payload: ToolOutputDeltaPayload


class ToolCompletedPayload(TypedDict):
    call_id: str
    """The call."""
    tool: str
    """The tool's name."""
    output: str
    """What the model sees."""
    files: NotRequired[list[File]]
    """Images and documents that the model sees with it."""
    duration_ms: int
    """How long the tool ran."""


class ToolCompletedEvent(TypedEvent, type="tool_completed"):
    """A call's result. It replaces the call's deltas."""
    type: Literal["tool_completed"]
    payload: ToolCompletedPayload


FailureKind: TypeAlias = Literal["error", "unknown_tool", "invalid_arguments", "timeout", "cancelled", "not_started", "outcome_unknown", "missing_secret"]


class ToolFailedPayload(TypedDict):
    call_id: str
    """The call."""
    tool: str
    """The tool's name."""
    kind: FailureKind
    """The kind of failure."""
    error: ErrorInfo
    """The failure, with `kind` as its code."""
    duration_ms: int
    """How long the tool ran."""


class ToolFailedEvent(TypedEvent, type="tool_failed"):
    """A call has no output. The model is told why and goes on."""
    type: Literal["tool_failed"]
    payload: ToolFailedPayload


class ToolDeniedPayload(TypedDict):
    call_id: str
    """The call."""
    tool: str
    """The tool's name."""
    reason: str
    """What the model is told."""


class ToolDeniedEvent(TypedEvent, type="tool_denied"):
    """A rule, a hook, a guardrail or a person refused a call."""
    type: Literal["tool_denied"]
    payload: ToolDeniedPayload


Level: TypeAlias = Literal["debug", "info", "warn", "error"]


class LogPayload(TypedDict):
    level: Level
    """How much it matters."""
    title: str
    """One line."""
    content: str
    """The detail."""
    call_id: NotRequired[str]
    """The call whose tool wrote it."""


class LogEvent(TypedEvent, type="log"):
    """A note from the runtime or a tool. The model does not see it."""
    type: Literal["log"]
    payload: LogPayload


class DataPayload(TypedDict):
    name: str
    """What kind of value it is, such as `weather`."""
    value: Any
    """Any JSON."""
    id: NotRequired[str]
    """Later data with the same name and id takes its place on the screen."""
    transient: NotRequired[bool]
    """It is for showing as it comes, and is part of no message."""
    call_id: NotRequired[str]
    """The call that it is from, or about."""
    format: NotRequired[str]
    """Present if `value` is a frame of an outside agent's format, such as `ag-ui`."""
    echo: NotRequired[bool]
    """Another event says the same, so only readers of `format` need this one."""


class DataEvent(TypedEvent, type="data"):
    """A value for the front end, from a tool or an outside agent. No model sees it."""
    type: Literal["data"]
    payload: DataPayload


MessageSource: TypeAlias = Literal["user", "runtime"]


class UserMessagePayload(TypedDict):
    message: Message
    """The message."""
    source: MessageSource
    """Who it is from."""
    unanswered: NotRequired[bool]
    """It is steering that the run is ending without an answer to. The next turn's model sees it."""


class UserMessageEvent(TypedEvent, type="user_message"):
    """A message joins the conversation in mid-run, after the results of any open calls."""
    type: Literal["user_message"]
    payload: UserMessagePayload


class DelegationStartedPayload(TypedDict):
    delegation_id: str
    """Names the task."""
    call_id: str
    """The call that it will answer."""
    agent: str
    """The sub-agent's name."""
    task: str
    """What it is asked to do."""


class DelegationStartedEvent(TypedEvent, type="delegation_started"):
    """A sub-agent is about to start. A barrier."""
    type: Literal["delegation_started"]
    payload: DelegationStartedPayload


class DelegationEventPayload(TypedDict):
    delegation_id: str
    """The task."""
    event: dict[str, Any]
    """The sub-agent's event."""


class DelegationEventEvent(TypedEvent, type="delegation_event"):
    """One event of a sub-agent's own log, wrapped so that no reader takes it for the answer."""
    type: Literal["delegation_event"]
    payload: DelegationEventPayload


Status: TypeAlias = Literal["running", "paused", "completed", "failed", "cancelled"]


class DelegationCompletedPayload(TypedDict):
    delegation_id: str
    """The task."""
    status: Status
    """How it ended."""
    result: str
    """Its output."""
    usage: Usage
    """What it used. The wrapped events have already counted this."""


class DelegationCompletedEvent(TypedEvent, type="delegation_completed"):
    """A sub-agent has ended. Its call's result follows."""
    type: Literal["delegation_completed"]
    payload: DelegationCompletedPayload


class ContextCompactedPayload(TypedDict):
    tokens_before: int
    """The view's size before."""
    tokens_after: int
    """Its estimated size now."""
    summary: str
    """The summary."""
    through: int
    """How many messages it replaces, from the start of the view as it stood."""
    usage: Usage
    """What writing it used."""
    model: NotRequired[str]
    """The name of the model that was asked. It is empty in older logs."""


class ContextCompactedEvent(TypedEvent, type="context_compacted"):
    """The start of the model's view is now a summary. The log keeps everything."""
    type: Literal["context_compacted"]
    payload: ContextCompactedPayload


class CompactionFailedPayload(TypedDict):
    error: ErrorInfo
    """What went wrong."""
    usage: Usage
    """What the attempt used."""
    model: NotRequired[str]
    """The name of the model that was asked. It is empty in older logs."""


class CompactionFailedEvent(TypedEvent, type="compaction_failed"):
    """No summary could be written, and the model's view is as it was."""
    type: Literal["compaction_failed"]
    payload: CompactionFailedPayload


class ContextSetAsidePayload(TypedDict):
    parts: list[SetAside]
    """What the model no longer sees. Each is applied to the view that the one before it left."""
    notice: str
    """A sentence that tells the user."""
    error: NotRequired[ErrorInfo]
    """The refusal."""


class ContextSetAsideEvent(TypedEvent, type="context_set_aside"):
    """The provider refused the conversation, and took it without these parts. From now on the model
    sees a note in their place. The log keeps everything."""
    type: Literal["context_set_aside"]
    payload: ContextSetAsidePayload


class InputRequest(TypedDict):
    call_id: str
    """The call to decide on."""
    tool: str
    """The tool's name."""
    arguments: Any
    """Exactly what the tool would be given."""
    reason: InputReason
    """What is wanted."""
    rule: NotRequired[str]
    """For an approval, the permission rule that 'always' stands for. It covers this call, and for a
    well-known command such as `cargo test`, the same with other arguments."""
    caution: NotRequired[str]
    """For an approval, why the call asks though a rule may seem to allow it."""
    message: NotRequired[str]
    """What a tool that asks says to the user."""
    schema: NotRequired[dict[str, Any]]
    """The JSON Schema of the form to fill in."""
    url: NotRequired[str]
    """The page for the user to open."""
    state: NotRequired[str]
    """The tool's own note of how far it has come. It means nothing to a client."""


class RunPausedPayload(TypedDict):
    pending: list[InputRequest]
    """The open requests, at every depth."""


class RunPausedEvent(TypedEvent, type="run_paused"):
    """Nothing can go on without input."""
    type: Literal["run_paused"]
    payload: RunPausedPayload


class RunSuspendedPayload(TypedDict):
    pass


class RunSuspendedEvent(TypedEvent, type="run_suspended"):
    """The run was stopped with its log left open, for another process to continue."""
    type: Literal["run_suspended"]
    payload: RunSuspendedPayload


ResumeReason: TypeAlias = Literal["input", "crash", "handover"]


class RunResumedPayload(TypedDict):
    reason: ResumeReason
    """Why it had stopped."""
    usage: NotRequired[Usage]
    """An estimate for the model call that was in flight, if there was one."""


class RunResumedEvent(TypedEvent, type="run_resumed"):
    """The run goes on from its log. All open provisional events are void."""
    type: Literal["run_resumed"]
    payload: RunResumedPayload


StopReason: TypeAlias = Literal["answer", "length", "refusal", "max_steps", "budget", "guardrail", "error", "cancelled"]


class RunSummaryPayload(TypedDict):
    steps: int
    """Steps begun. A step that is tried again counts once."""
    tool_calls: int
    """Calls that a model made, whether or not they ran."""
    usage: Usage
    """Over every attempt and compaction."""
    duration_ms: int
    """Working time, without pauses and waits for input."""
    stop_reason: StopReason
    """Why the run ends."""


class RunSummaryEvent(TypedEvent, type="run_summary"):
    """Totals, sub-agents included. `run_completed` comes next."""
    type: Literal["run_summary"]
    payload: RunSummaryPayload


class RunCompletedPayload(TypedDict):
    status: Status
    """Completed, failed or cancelled."""
    stop_reason: StopReason
    """Why."""
    output: str
    """The last step's text."""
    error: NotRequired[ErrorInfo]
    """Present when the run failed."""


class RunCompletedEvent(TypedEvent, type="run_completed"):
    """Always last, exactly once."""
    type: Literal["run_completed"]
    payload: RunCompletedPayload


AnyEvent: TypeAlias = (
    RunStartedEvent
    | StepStartedEvent
    | TextDeltaEvent
    | ReasoningDeltaEvent
    | ReasoningCompletedEvent
    | ToolInputDeltaEvent
    | SourceCitedEvent
    | ProviderToolCalledEvent
    | ProviderToolCompletedEvent
    | StepDiscardedEvent
    | AssistantMessageEvent
    | InputRequestedEvent
    | InputReceivedEvent
    | ToolCalledEvent
    | ToolOutputDeltaEvent
    | ToolCompletedEvent
    | ToolFailedEvent
    | ToolDeniedEvent
    | LogEvent
    | DataEvent
    | UserMessageEvent
    | DelegationStartedEvent
    | DelegationEventEvent
    | DelegationCompletedEvent
    | ContextCompactedEvent
    | CompactionFailedEvent
    | ContextSetAsideEvent
    | RunPausedEvent
    | RunSuspendedEvent
    | RunResumedEvent
    | RunSummaryEvent
    | RunCompletedEvent
)
