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
}

export function pendingCall(request: InputRequest): PendingCall {
  const { call_id: callId, tool: toolName, arguments: args, reason, rule, caution } = request;
  return { callId, toolName, args, reason, rule, caution };
}

/** The event inside any number of `delegation_event` wrappers. */
export function innermost(event: RunEvent): RunEvent {
  return event.type === 'delegation_event' ? innermost(event.event) : event;
}
