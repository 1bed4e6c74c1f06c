import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

import { afterAll, expect } from 'vitest';

import { button, expectTexts, suite, test } from './suite.js';

const say = (id, delta) => [
  { type: 'text-start', id },
  { type: 'text-delta', id, delta },
  { type: 'text-end', id },
];
const FIRST = [
  { type: 'data-weather', id: 'oslo', data: 'loading' },
  { type: 'data-weather', id: 'oslo', data: '<b>sun</b>' },
  { type: 'data-progress', data: 1, transient: true },
  ...say('1', 'Paying.'),
  { type: 'tool-input-available', toolCallId: 'a', toolName: 'pay', input: { to: 'Ada' } },
  { type: 'tool-approval-request', approvalId: 'p', toolCallId: 'a' },
];
const SECOND = [
  { type: 'tool-output-available', toolCallId: 'a', output: 'ok' },
  { type: 'start-step' },
  ...say('2', 'Paid.'),
];

const agent = createServer(async (request, response) => {
  const { messages } = await json(request);
  const chunks = [{ type: 'start' }, ...(messages.length > 1 ? SECOND : FIRST), { type: 'finish' }];
  const frames = [...chunks.map((chunk) => JSON.stringify(chunk)), '[DONE]'];
  response.end(frames.map((frame) => `data: ${frame}\n\n`).join(''));
});
await once(agent.listen(0, '127.0.0.1'), 'listening');
afterAll(() => agent.close());

const url = `http://127.0.0.1:${agent.address().port}`;
const site = suite({ more: `[agents.outside]\nurl = "${url}"\nformat = "ai-sdk"` });

test('an outside agent shows its latest data as text, and its approval can be given', async () => {
  const page = await site.open(`sessions/${await site.chat('Pay', 'outside')}`);
  await button(page, 'Approve').click();
  await expect.poll(() => page.locator('.answer').allInnerTexts()).toEqual(['Paying.', 'Paid.']);
  await expectTexts(page.locator('.note'), ['weather"<b>sun</b>"']);
});
