// The fold from a run's events to its transcript. It agrees with the server's own fold.

import { innermost, type PendingCall } from '../calls.js';
import { type Piece, piecesOf, withPiece } from '../partial/pieces.js';
import type { EventOf, Message, RunEvent } from '../wire.js';
import { contentOf, promptOf } from './content.js';
import { append, isSame, type Items, NO_ITEMS, toArray } from './items.js';
import { voidsProvisional } from './provisional.js';
import { advanced, answered, discarded, isOpen, NOTHING_SAID, reopened, streamed } from './step.js';
import type { DataItem, MessageItem, StepItem, ToolCallItem, Transcript } from './types.js';
import { addUsage, NO_USAGE, usageOf } from './usage.js';

type Mutable<T> = { -readonly [Name in keyof T]: T[Name] };

/** What stands behind a transcript. Only a copy that no transcript has yet is ever changed. */
interface State {
  fields: Mutable<Omit<Transcript, 'items'>>;
  items: Items;
  /** The latest response, unless it is known not to be the answer. */
  pieces: Piece | undefined;
}

const RESTARTS_PIECES = new Set<RunEvent['type']>([
  'step_started',
  'assistant_message',
  'user_message',
]);

const states = new WeakMap<Transcript, State>();

/** The transcript before a run's first event. */
export const emptyTranscript: Transcript = {
  status: 'queued',
  items: [],
  pending: [],
  output: '',
  summary: { steps: 0, tool_calls: 0, usage: NO_USAGE, duration_ms: 0 },
  lastSeq: 0,
};

/**
 * The transcript after one more event, or after several. It is pure, and an event costs the same
 * however long the run is. Events that were already applied, and unknown types, change nothing.
 */
export function reduceTranscript(
  transcript: Transcript,
  events: RunEvent | readonly RunEvent[],
): Transcript {
  const state = copyOf(transcript);
  for (const event of 'seq' in events ? [events] : events) {
    if (event.seq > state.fields.lastSeq) apply(state, event);
  }
  return state.fields.lastSeq === transcript.lastSeq ? transcript : publish(state);
}

export function stateOf(transcript: Transcript): State {
  const known = states.get(transcript);
  if (known) return known;
  // It was copied or stored as JSON.
  const { items, ...fields } = transcript;
  const state: State = { fields, items: items.reduce(append, NO_ITEMS), pieces: undefined };
  restartPieces(state);
  return state;
}

/** Makes the pieces from the rest of the state, after anything but a delta has changed them. */
function restartPieces(state: State): void {
  const { output, error } = state.fields;
  const { step, stepIndex, writes } = state.items;
  const isRefused =
    error?.code === 'invalid_output' ||
    (writes?.item.type === 'message' &&
      writes.item.source === 'runtime' &&
      writes.index > stepIndex);
  const isVoid = step?.state === 'discarded' || step?.finish === 'tool_calls';
  if (step?.state === 'streaming') state.pieces = piecesOf(step, output);
  else if (isRefused || isVoid || !output) state.pieces = undefined;
  else state.pieces = { text: output };
}

function copyOf(transcript: Transcript): State {
  const state = stateOf(transcript);
  return { ...state, fields: { ...state.fields } };
}

/** The array of items is made when it is first read, so that a delta does not pay for it. */
function publish(state: State): Transcript {
  let items: Transcript['items'] | undefined;
  const transcript: Transcript = {
    ...state.fields,
    get items() {
      return (items ??= toArray(state.items));
    },
  };
  states.set(transcript, state);
  return transcript;
}

function apply(state: State, event: RunEvent): void {
  const { fields } = state;
  const time = Date.parse(event.time);
  const elapsed = Math.max(0, time - (fields.updatedAt ?? time));
  const isResting = fields.status === 'paused' || fields.stopReason !== undefined;
  if (elapsed > 0 && event.type !== 'run_resumed' && !isResting && !onlyWaits(state)) {
    fields.summary = { ...fields.summary, duration_ms: fields.summary.duration_ms + elapsed };
  }
  const usage = usageOf(innermost(event));
  if (usage) fields.summary = { ...fields.summary, usage: addUsage(fields.summary.usage, usage) };
  fields.lastSeq = event.seq;
  fields.updatedAt = time;
  // A reader may begin after `run_started`.
  if (fields.status === 'queued') fields.status = 'running';
  if (voidsProvisional(event)) voidProvisional(state, time);
  const { output } = fields;
  applyToRun(state, event, time);
  const isNewEnding = event.type === 'run_completed' && (event.error ?? event.output !== output);
  if (RESTARTS_PIECES.has(event.type) || isNewEnding) restartPieces(state);
}

function applyToRun(state: State, event: RunEvent, time: number): void {
  const { fields } = state;
  const item = { id: String(event.seq), startedAt: time };
  const addMessage = (
    message: Message,
    source: MessageItem['source'],
    more: Pick<Partial<MessageItem>, 'id' | 'unanswered'>,
  ) => {
    const said = { type: 'message', role: message.role, source, ...promptOf(message) } as const;
    state.items = append(state.items, { ...item, ...said, ...more });
  };
  switch (event.type) {
    case 'run_started':
      fields.executionId = event.run_id;
      fields.agentName = event.agent;
      fields.sessionId = event.session_id;
      if (event.format) fields.format = event.format;
      if (event.structured) fields.structured = true;
      fields.startedAt = time;
      event.input.forEach((message, index) =>
        addMessage(message, 'input', { id: `${item.id}.${index}` }),
      );
      break;
    case 'user_message':
      addMessage(event.message, event.source, event.unanswered ? { unanswered: true } : {});
      break;
    case 'log': {
      const { level, title, content, call_id: callId } = event;
      state.items = append(state.items, { ...item, type: 'log', level, title, content, callId });
      break;
    }
    case 'data':
      if (!event.transient && !event.echo) state.items = append(state.items, dataItem(event, time));
      break;
    case 'context_set_aside': {
      const note = {
        level: 'warn',
        title: event.notice,
        content: event.error?.message ?? '',
      } as const;
      state.items = append(state.items, { ...item, type: 'log', ...note });
      break;
    }
    case 'context_compacted':
    case 'compaction_failed':
      state.items = append(state.items, { ...item, type: 'compaction', ...compaction(event) });
      break;
    case 'run_paused':
      fields.status = 'paused';
      break;
    case 'run_resumed': {
      fields.status = 'running';
      const { step } = state.items;
      if (step && event.usage) setStep(state, { ...step, usage: event.usage });
      state.items = append(state.items, { ...item, type: 'resume', reason: event.reason });
      break;
    }
    case 'run_summary':
      fields.status = 'running';
      fields.summary = { ...fields.summary, duration_ms: event.duration_ms };
      fields.stopReason = event.stop_reason;
      break;
    case 'run_completed':
      fields.status = event.status;
      fields.output = event.output;
      fields.stopReason = event.stop_reason;
      fields.error = event.error;
      break;
    default:
      applyToStep(state, event, time);
  }
}

function dataItem(event: EventOf<'data'>, startedAt: number): DataItem {
  const { name, value, id: dataId, call_id: callId, format } = event;
  const id = dataId === undefined ? String(event.seq) : JSON.stringify([name, dataId]);
  return { type: 'data', id, startedAt, name, value, dataId, callId, format };
}

function compaction(event: EventOf<'context_compacted' | 'compaction_failed'>) {
  if (event.type === 'compaction_failed') return { usage: event.usage, error: event.error };
  const { usage, summary, tokens_before: tokensBefore, tokens_after: tokensAfter } = event;
  return { usage, summary, tokensBefore, tokensAfter };
}

function applyToStep(state: State, event: RunEvent, time: number): void {
  const { step } = state.items;
  const begin = (number: number, model?: string): StepItem => {
    const item = { type: 'step', id: String(event.seq), startedAt: time } as const;
    const begun = { ...item, ...NOTHING_SAID, step: number, model, state: 'streaming' } as const;
    state.items = append(state.items, begun);
    return begun;
  };
  if (event.type === 'step_started') {
    count(state, Number(event.step !== step?.step), 0);
    // An outside agent may write on while calls are open, and only the latest step can change.
    const begun = step?.calls.some(isOpen) ? reopened(step, event) : begin(event.step, event.model);
    setStep(state, event.continues ? { ...begun, continues: true } : begun);
  } else if (event.type === 'assistant_message') {
    const open = step?.state === 'streaming' ? step : begin(step?.step ?? 0);
    setStep(state, answered(open, event, time));
    count(state, 0, event.message.parts.filter((part) => part.type === 'tool_call').length);
    const before = open.continues ? state.fields.output : '';
    state.fields.output = before + contentOf(event.message).text;
  } else if (step?.state === 'discarded' && event.type === 'step_discarded') {
    const { error, usage, retry_in_ms: retryInMs } = event;
    setStep(state, { ...step, error, usage, retryInMs });
  } else if (step) {
    const longer = step.state === 'streaming' ? streamed(step, event) : step;
    if (longer === step) applyToCall(state, step, event, time);
    else {
      setStep(state, longer);
      state.pieces = withPiece(state.pieces, event);
    }
  }
}

function applyToCall(state: State, step: StepItem, event: RunEvent, time: number): void {
  const isMeant = (call: ToolCallItem) =>
    event.type === 'delegation_event'
      ? call.delegation?.delegationId === event.delegation_id
      : 'call_id' in event && call.callId === event.call_id;
  const index = step.calls.findIndex((call) => isMeant(call) && isOpen(call));
  const call = step.calls[index];
  if (!call) return;

  let changed: ToolCallItem;
  if (event.type === 'delegation_started') {
    const { delegation_id: delegationId, agent: agentName, task } = event;
    const delegation = { delegationId, agentName, task, transcript: emptyTranscript };
    changed = { ...call, state: 'running', startedAt: time, delegation };
  } else if (event.type === 'delegation_event' && call.delegation) {
    const before = call.delegation.transcript.summary;
    const transcript = reduceTranscript(call.delegation.transcript, event.event);
    const { steps, tool_calls } = transcript.summary;
    count(state, steps - before.steps, tool_calls - before.tool_calls);
    changed = { ...call, delegation: { ...call.delegation, transcript } };
  } else {
    changed = advanced(call, event, time);
  }
  const calls = step.calls.with(index, changed);
  setStep(state, { ...step, calls });
  if (!isSame(pendingOf(call), pendingOf(changed))) state.fields.pending = calls.flatMap(pendingOf);
}

/** Takes back whatever was still streaming, at any depth. */
function voidProvisional(state: State, time: number): void {
  const { step } = state.items;
  if (!step) return;
  const calls = step.calls.map((call): ToolCallItem => {
    if (call.state !== 'running') return call;
    if (!call.delegation) return { ...call, state: 'queued', output: '', metadata: undefined };
    const child = copyOf(call.delegation.transcript);
    voidProvisional(child, time);
    return { ...call, delegation: { ...call.delegation, transcript: publish(child) } };
  });
  setStep(state, discarded(isSame(calls, step.calls) ? step : { ...step, calls }, time));
  restartPieces(state);
}

function setStep(state: State, step: StepItem): void {
  state.items = { ...state.items, step };
}

function count({ fields }: State, steps: number, calls: number): void {
  if (steps === 0 && calls === 0) return;
  const { summary } = fields;
  fields.summary = {
    ...summary,
    steps: summary.steps + steps,
    tool_calls: summary.tool_calls + calls,
  };
}

function pendingOf(call: ToolCallItem): readonly PendingCall[] {
  if (call.state === 'waiting' && call.request) return [call.request];
  return call.state === 'running' ? (call.delegation?.transcript.pending ?? []) : [];
}

/** Whether the first open call waits for input, and the others for input or for their turn. */
function onlyWaits({ fields, items }: State): boolean {
  if (fields.pending.length === 0) return false;
  // An outside agent waits once its response is whole.
  if (fields.format) return !['continue', 'tool_calls', undefined].includes(items.step?.finish);
  const waits = ({ state, delegation }: ToolCallItem) =>
    state === 'waiting' || (delegation !== undefined && onlyWaits(stateOf(delegation.transcript)));
  const [first, ...later] = items.step?.calls.filter(isOpen) ?? [];
  return (
    first !== undefined && waits(first) && later.every((it) => it.state === 'queued' || waits(it))
  );
}
