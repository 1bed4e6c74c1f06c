import type { InputRequest, RunEvent } from './wire.js';

/** A call that waits for a decision. */
export interface PendingCall {
  callId: string;
  toolName: string;
  /** Exactly what the tool would be given. */
  args: unknown;
  /** An `approval` takes `approve`; a `question` or `client_tool` takes `answer`; any takes `deny`. */
  reason: InputRequest['reason'];
  /** For an approval, the rule that `always` would approve from now on. */
  rule: string | undefined;
  /** For an approval, why the call asks though a rule may seem to allow it. */
  caution?: string | undefined;
  /** For an `elicitation` or an `authorization`, what the tool says to the user. */
  message?: string;
  /** The JSON Schema of the form that an `elicitation` wants filled in, with `answer`. */
  schema?: Record<string, unknown>;
  /** The page for the user to open. */
  url?: string;
}

export function pendingCall(request: InputRequest): PendingCall {
  const { call_id: callId, tool: toolName, arguments: args, reason, rule, caution } = request;
  const call: PendingCall = { callId, toolName, args, reason, rule, caution };
  if (request.message !== undefined) call.message = request.message;
  if (request.schema !== undefined) call.schema = request.schema;
  if (request.url !== undefined) call.url = request.url;
  return call;
}

/** The event inside any number of `delegation_event` wrappers. */
export function innermost(event: RunEvent): RunEvent {
  return event.type === 'delegation_event' ? innermost(event.event) : event;
}
