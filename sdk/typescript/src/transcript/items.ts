// A list that is never changed, yet takes a new item or a new latest step in constant time.

import type { StepItem, TranscriptItem } from './types.js';

interface Write {
  index: number;
  item: TranscriptItem;
  before: Write | undefined;
}

export interface Items {
  length: number;
  /** Every item but the latest step, newest first. */
  writes: Write | undefined;
  /** The latest step, which is the only item that events still change. */
  step: StepItem | undefined;
  stepIndex: number;
}

export const NO_ITEMS: Items = { length: 0, writes: undefined, step: undefined, stepIndex: 0 };

export function append(items: Items, item: TranscriptItem): Items {
  const { length, writes, step, stepIndex } = items;
  if (item.type !== 'step') {
    return { ...items, length: length + 1, writes: { index: length, item, before: writes } };
  }
  const settled = step ? { index: stepIndex, item: step, before: writes } : writes;
  return { length: length + 1, writes: settled, step: item, stepIndex: length };
}

export function toArray({ length, writes, step, stepIndex }: Items): TranscriptItem[] {
  const array = new Array<TranscriptItem>(length);
  for (let write = writes; write; write = write.before) array[write.index] = write.item;
  if (step) array[stepIndex] = step;
  // An item with the id of an earlier one takes its place.
  return [...new Map(array.map((item) => [item.id, item])).values()];
}

/** Whether both hold the very same entries. */
export function isSame<T>(ours: readonly T[], theirs: readonly T[]): boolean {
  return ours.length === theirs.length && ours.every((entry, index) => entry === theirs[index]);
}
