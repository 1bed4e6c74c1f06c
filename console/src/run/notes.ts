// What is neither said nor called, worded once for both views of a run.

import type { TranscriptItem } from '@runstream/sdk';

import { counted, duration } from '../format.js';

export interface Note {
  title: string;
  body: string;
  isTrouble: boolean;
}

export function noteOf(item: TranscriptItem): Note | undefined {
  const note = (title: string, body = '', isTrouble = false) => ({ title, body, isTrouble });
  switch (item.type) {
    case 'message':
      return item.source === 'runtime' ? note('Notice to the model', item.text) : undefined;
    case 'log':
      return note(
        item.title,
        item.content,
        item.level.startsWith('warn') || item.level === 'error',
      );
    case 'data':
      return note(item.name, JSON.stringify(item.value, null, 2));
    case 'compaction': {
      if (item.error) return note('The context could not be summarised', item.error.message, true);
      const [before, after] = [item.tokensBefore, item.tokensAfter].map((n) =>
        counted(n ?? 0, 'token'),
      );
      return note(`Context summarised from ${before} to ${after}`, item.summary);
    }
    case 'resume':
      if (item.reason === 'input') return undefined;
      return note(`Resumed after a ${item.reason === 'crash' ? 'crash' : 'restart'}`);
    case 'step': {
      if (item.state !== 'discarded') return undefined;
      const wait = item.retryInMs ? `; next one after ${duration(item.retryInMs)}` : '';
      return note(`Attempt ${item.error ? 'failed' : 'cut off'}${wait}`, item.error?.message, true);
    }
  }
}
