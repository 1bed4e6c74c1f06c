import type { Items } from '../transcript/items.js';
import { stateOf } from '../transcript/reduce.js';
import type { StepItem, ToolCallItem, Transcript } from '../transcript/types.js';
import { valueOf } from './pieces.js';

/** `T` while it is being written: any field may be missing, and any string may be only a start. */
export type DeepPartial<T> = T extends string
  ? string
  : T extends readonly (infer Item)[]
    ? readonly DeepPartial<Item>[]
    : T extends object
      ? { readonly [Name in keyof T]?: DeepPartial<T[Name]> }
      : T;

export interface PartialOutputOptions {
  /** The value is the arguments of the latest call to this tool, in place of the answer. */
  tool?: string | undefined;
}

/**
 * A run's JSON answer as far as it is written, or `undefined` if there is none: before it begins,
 * and after a retry, a restart or a failed validation has taken it back. It is not validated until
 * the run has completed. Only the text that is new since an earlier transcript is parsed.
 */
export function partialOutput<T = unknown>(
  transcript: Transcript,
  { tool }: PartialOutputOptions = {},
): DeepPartial<T> | undefined {
  const { items, pieces } = stateOf(transcript);
  let value: unknown;
  if (tool === undefined) {
    value = pieces && valueOf(pieces, undefined, items.step?.state !== 'streaming');
  } else {
    const call = latestCall(items, tool);
    if (call?.state === 'writing') value = pieces && valueOf(pieces, call.callId, false);
    else if (call && !isRefused(call)) value = call.args;
  }
  return value as DeepPartial<T> | undefined;
}

function isRefused({ state, argsText }: ToolCallItem): boolean {
  return state === 'failed' || state === 'denied' || argsText !== undefined;
}

function latestCall({ step, writes }: Items, tool: string): ToolCallItem | undefined {
  const within = (it?: StepItem) => it?.calls.findLast(({ toolName }) => toolName === tool);
  let call = within(step);
  for (let write = writes; write && !call; write = write.before) {
    if (write.item.type === 'step') call = within(write.item);
  }
  return call;
}
