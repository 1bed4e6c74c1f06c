// Stands in for a model, so that the example needs no key.

import { setTimeout as sleep } from 'node:timers/promises';

import { generateId } from 'ai';
import { MockLanguageModelV4 } from 'ai/test';

export const STORY =
  'I am a slow mock model. While I write, reload this page, open it in a second tab, or press ' +
  'Stop. When I am done, ask me for a refund, which will wait for your approval.';

/** `beforeWord` sets the pace. It is given the number of words written so far. */
export function mockModel(beforeWord = () => sleep(300)) {
  async function* respond({ role, content }) {
    const wantsRefund = role === 'user' && content.some(({ text }) => /refund/i.test(text));
    if (wantsRefund) {
      const input = JSON.stringify({ order: 'A-17' });
      yield { type: 'tool-call', toolCallId: generateId(), toolName: 'refund', input };
    } else {
      const wasDenied = content[0].output?.type === 'execution-denied';
      const text = role === 'user' ? STORY : wasDenied ? 'I left it.' : 'It is on its way.';
      yield { type: 'text-start', id: '0' };
      for (const [count, delta] of text.split(/(?= )/).entries()) {
        await beforeWord(count);
        yield { type: 'text-delta', id: '0', delta };
      }
      yield { type: 'text-end', id: '0' };
    }
    const finishReason = { unified: wantsRefund ? 'tool-calls' : 'stop' };
    yield { type: 'finish', finishReason, usage: { inputTokens: {}, outputTokens: {} } };
  }
  return new MockLanguageModelV4({
    doStream: ({ prompt }) => ({ stream: ReadableStream.from(respond(prompt.at(-1))) }),
  });
}
