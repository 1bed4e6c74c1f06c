// What each event of the log is called, and holds, for listeners.

import type { PendingCall } from './calls.js';
import type { RunstreamError } from './error.js';
import type { Connection } from './link/link.js';
import type { EventOf, Execution, RunEvent } from './wire.js';

function call(event: { call_id: string; tool: string }) {
  return { callId: event.call_id, toolName: event.tool };
}

function result(event: EventOf<'tool_completed' | 'tool_failed' | 'tool_denied'>) {
  const isError = event.type !== 'tool_completed';
  if (event.type === 'tool_denied') {
    return { ...call(event), isError, result: event.reason, durationMs: 0 };
  }
  const text = isError ? event.error.message : event.output;
  return { ...call(event), isError, result: text, durationMs: event.duration_ms };
}

const TRANSLATIONS = {
  run_started: (e) => ({
    runStarted: { agentName: e.agent, input: e.input, sessionId: e.session_id },
  }),
  step_started: (e) => ({ stepStarted: { step: e.step, model: e.model } }),
  text_delta: (e) => ({ textDelta: { delta: e.text } }),
  reasoning_delta: (e) => ({ reasoningDelta: { delta: e.text } }),
  reasoning_completed: (e) => ({ reasoningCompleted: { text: e.text } }),
  tool_input_delta: (e) => ({ toolInputDelta: { ...call(e), delta: e.text } }),
  source_cited: (e) => ({ sourceCited: { source: e.source } }),
  provider_tool_called: (e) => ({ providerToolCalled: { ...call(e), args: e.arguments } }),
  provider_tool_completed: (e) => ({
    providerToolCompleted: {
      ...call(e),
      result: e.output,
      isError: e.is_error ?? false,
      sources: e.sources ?? [],
    },
  }),
  step_discarded: (e) => ({ stepDiscarded: { error: e.error, retryInMs: e.retry_in_ms } }),
  assistant_message: (e) => ({
    assistantMessage: { message: e.message, finish: e.finish, usage: e.usage },
  }),
  input_requested: (e) => ({ inputRequested: { ...call(e), args: e.arguments, reason: e.reason } }),
  input_received: (e) => ({ inputReceived: { callId: e.call_id, action: e.action } }),
  tool_called: (e) => ({ toolCall: { ...call(e), args: e.arguments } }),
  tool_output_delta: (e) => ({
    toolOutputDelta: { callId: e.call_id, delta: e.text, metadata: e.metadata },
  }),
  tool_completed: (e) => ({ toolResult: result(e) }),
  tool_failed: (e) => ({
    toolResult: result(e),
    toolFailed: { ...call(e), kind: e.kind, error: e.error },
  }),
  tool_denied: (e) => ({ toolResult: result(e), toolDenied: { ...call(e), reason: e.reason } }),
  log: (e) => ({ log: { type: e.level, title: e.title, content: e.content } }),
  data: (e) => ({
    data: { name: e.name, value: e.value, id: e.id, transient: e.transient, callId: e.call_id },
  }),
  user_message: (e) => ({
    userMessage: { message: e.message, source: e.source, unanswered: e.unanswered },
  }),
  delegation_started: (e) => ({
    delegationStarted: {
      delegationId: e.delegation_id,
      agentName: e.agent,
      callId: e.call_id,
      task: e.task,
    },
  }),
  delegation_event: (e) => ({ delegationEvent: { delegationId: e.delegation_id, inner: e.event } }),
  delegation_completed: (e) => ({
    delegationCompleted: { delegationId: e.delegation_id, result: e.result, status: e.status },
  }),
  context_compacted: (e) => ({
    contextCompacted: {
      tokensBefore: e.tokens_before,
      tokensAfter: e.tokens_after,
      summary: e.summary,
    },
  }),
  compaction_failed: (e) => ({ compactionFailed: { error: e.error } }),
  context_set_aside: (e) => ({ contextSetAside: { notice: e.notice, error: e.error } }),
  run_paused: (e) => ({ runPaused: { pending: e.pending } }),
  run_suspended: () => ({ runSuspended: {} }),
  run_resumed: (e) => ({ runResumed: { reason: e.reason } }),
  run_summary: (e) => ({
    runSummary: {
      steps: e.steps,
      toolCalls: e.tool_calls,
      usage: e.usage,
      durationMs: e.duration_ms,
    },
  }),
  run_completed: (e) => ({
    runCompleted: { status: e.status, stopReason: e.stop_reason, output: e.output },
  }),
} satisfies { [Type in RunEvent['type']]: (event: EventOf<Type>) => object };

type Translated<Type extends RunEvent['type']> = ReturnType<(typeof TRANSLATIONS)[Type]>;

type LogListeners = {
  [Type in RunEvent['type'] as keyof Translated<Type>]: Type;
};

type Payload<Name, Type> = Type extends RunEvent['type']
  ? Translated<Type>[Name & keyof Translated<Type>] & { event: EventOf<Type> }
  : never;

/** Each listener's name and payload. A payload that comes from the log also holds its `event`. */
export type StreamEvents = { [Name in keyof LogListeners]: Payload<Name, LogListeners[Name]> } & {
  /** Every event as it is in the log, before the listeners of its own type. */
  event: RunEvent;
  /** Once for each request for input, a sub-agent's too. Other calls may still be running. */
  paused: { reason: PendingCall['reason']; data: PendingCall };
  /** A retry or a restart has made this text void: the latest `textDelta`s, joined. */
  textDiscarded: { text: string };
  /** The run completed or was cancelled. */
  complete: { execution: Execution };
  /** The run failed, or the server refused to give its events. */
  error: { error: RunstreamError };
  connectionChange: Connection;
};

/** The listeners' payloads by name, without `event`. None for an echo or a newer type. */
export function translate(event: RunEvent): Record<string, object> {
  if (!Object.hasOwn(TRANSLATIONS, event.type) || (event.type === 'data' && event.echo)) return {};
  return (TRANSLATIONS[event.type] as (event: RunEvent) => Record<string, object>)(event);
}
