// What a page often wants from a whole transcript.

import type { MessageItem, Transcript } from './types.js';

/** The user's message that the run answers: the last one of its input. */
export function promptIn({ items }: Transcript): MessageItem | undefined {
  let prompt;
  for (const item of items) {
    if (item.type !== 'message' || item.source !== 'input') break;
    if (item.role === 'user') prompt = item;
  }
  return prompt;
}

/** All that the model said in the run, where `output` has only the latest response. */
export function answerIn({ items }: Transcript): string {
  return items.reduce((answer, item) => {
    if (item.type !== 'step' || !item.text) return answer;
    return answer + (answer && !item.continues ? '\n\n' : '') + item.text;
  }, '');
}
