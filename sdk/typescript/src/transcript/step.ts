// How events change the latest step and its calls.

import { pendingCall } from '../calls.js';
import type { EventOf, RunEvent } from '../wire.js';
import { contentOf } from './content.js';
import { called, completed, sourceItem, sourcesOf } from './sources.js';
import type { StepItem, ToolCallItem } from './types.js';
import { addUsage } from './usage.js';

export const NOTHING_SAID = {
  text: '',
  reasoning: '',
  thinking: false,
  sources: [],
  files: [],
  calls: [],
  providerCalls: [],
};

export function isOpen({ state }: ToolCallItem): boolean {
  return state === 'queued' || state === 'waiting' || state === 'running';
}

function newCall(
  part: { call_id: string; tool: string },
  state: 'writing' | 'queued',
): ToolCallItem {
  return { callId: part.call_id, toolName: part.tool, state, output: '', files: [] };
}

/** A step whose calls are open, ready for more of an outside agent's response. */
export function reopened(step: StepItem, event: EventOf<'step_started'>): StepItem {
  const text = step.text && !event.continues ? `${step.text}\n\n` : step.text;
  const open = { state: 'streaming', finish: undefined, continues: undefined } as const;
  const { reasoning, sources, files, providerCalls } = step;
  const earlier = { text, reasoning, sources, files, providerCalls };
  return { ...step, ...open, step: event.step, text, earlier };
}

function loggedCalls(step: StepItem): ToolCallItem[] {
  return step.calls.filter(({ state }) => state !== 'writing');
}

/** The whole response, in place of everything provisional. */
export function answered(
  step: StepItem,
  event: EventOf<'assistant_message'>,
  time: number,
): StepItem {
  const { message, finish, usage, error } = event;
  const thoughts = message.parts.map((part) => (part.type === 'reasoning' ? part.text : ''));
  const calls = message.parts
    .filter((part) => part.type === 'tool_call')
    .map((part) => ({
      ...newCall(part, 'queued'),
      args: part.arguments,
      argsText: part.unparsed_arguments,
    }));
  const { earlier, ...rest } = step;
  const { text, files } = contentOf(message);
  const { sources, providerCalls } = sourcesOf(
    message.parts,
    earlier?.text,
    earlier?.providerCalls,
  );
  const said = {
    sources: [...(earlier?.sources ?? []), ...sources],
    files: [...(earlier?.files ?? []), ...files],
    providerCalls,
    text: (earlier?.text ?? '') + text,
    reasoning: [earlier?.reasoning, ...thoughts].filter(Boolean).join('\n\n'),
    calls: [...loggedCalls(step), ...calls],
    usage: step.usage ? addUsage(step.usage, usage) : usage,
  };
  return { ...rest, ...said, thinking: false, state: 'done', finish, error, endedAt: time };
}

export function discarded(step: StepItem, time: number): StepItem {
  if (step.state !== 'streaming') return step;
  const { earlier, ...rest } = step;
  if (earlier)
    return { ...rest, ...earlier, thinking: false, calls: loggedCalls(step), state: 'done' };
  return { ...step, ...NOTHING_SAID, state: 'discarded', endedAt: time };
}

/** Gives the same step for an event that is not a piece of a response. */
export function streamed(step: StepItem, event: RunEvent): StepItem {
  switch (event.type) {
    case 'text_delta':
      return { ...step, text: step.text + event.text, thinking: false };
    case 'reasoning_delta': {
      const gap = step.thinking || step.reasoning === '' ? '' : '\n\n';
      return { ...step, reasoning: step.reasoning + gap + event.text, thinking: true };
    }
    case 'reasoning_completed':
      return { ...step, thinking: false };
    case 'source_cited': {
      const source = sourceItem(event.source, step.text, step.earlier?.text.length);
      return { ...step, sources: [...step.sources, source] };
    }
    case 'provider_tool_called':
      return {
        ...step,
        providerCalls: called(step.providerCalls, event, step.text.length),
        thinking: false,
      };
    case 'provider_tool_completed':
      return { ...step, providerCalls: completed(step.providerCalls, event, step.text.length) };
    case 'tool_input_delta': {
      const index = step.calls.findIndex(({ callId }) => callId === event.call_id);
      const call = step.calls[index] ?? newCall(event, 'writing');
      const longer = { ...call, argsText: (call.argsText ?? '') + event.text };
      const calls = index < 0 ? [...step.calls, longer] : step.calls.with(index, longer);
      return { ...step, calls, thinking: false };
    }
    default:
      return step;
  }
}

/** The call after one of its own events. */
export function advanced(call: ToolCallItem, event: RunEvent, time: number): ToolCallItem {
  const ended = { metadata: undefined, endedAt: time };
  switch (event.type) {
    case 'input_requested':
      return { ...call, state: 'waiting', request: pendingCall(event) };
    case 'input_received': {
      if (call.state !== 'waiting') return call;
      const edited = event.action === 'approve' ? event.arguments : undefined;
      return { ...call, state: 'queued', decision: event.action, args: edited ?? call.args };
    }
    case 'tool_called':
      return { ...call, state: 'running', args: event.arguments, output: '', startedAt: time };
    case 'tool_output_delta':
      return {
        ...call,
        output: call.output + event.text,
        metadata: event.metadata ?? call.metadata,
      };
    case 'tool_completed': {
      const { output, files = [], duration_ms: durationMs } = event;
      return { ...call, ...ended, state: 'completed', output, files, durationMs };
    }
    case 'tool_failed': {
      const { error, kind: failure, duration_ms: durationMs } = event;
      return { ...call, ...ended, state: 'failed', output: error.message, failure, durationMs };
    }
    case 'tool_denied':
      return { ...call, ...ended, state: 'denied', output: event.reason, durationMs: 0 };
    default:
      return call;
  }
}
