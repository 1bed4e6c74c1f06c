import { expect, test } from 'vitest';

import { distinctSources, emptyTranscript, reduceTranscript } from '../src/index.js';

const SKY = { url: 'https://sky.example/', title: 'Sky' };
const CALL = { call_id: 'c', tool: 'web_search', arguments: { query: 'sky' } };
const RESULT = { call_id: 'c', tool: 'web_search', output: '', sources: [SKY] };
const IMAGE = { media_type: 'image/png', data: 'AAAA' };
const usage = emptyTranscript.summary.usage;

const started = { type: 'step_started', step: 1, model: 'm' };
const deltas = [
  { type: 'text_delta', text: 'Look 👀. ' },
  { type: 'provider_tool_called', ...CALL },
  { type: 'provider_tool_completed', ...RESULT },
  { type: 'text_delta', text: 'The 🌍 is blue.' },
  { type: 'source_cited', source: { ...SKY, start: 12, end: 21 } },
  { type: 'source_cited', source: { url: 'javascript:alert(1)', title: 'Click' } },
  { type: 'source_cited', source: SKY },
];
const sources = [{ ...SKY, start: 4, end: 13 }, deltas[5].source, SKY];
const parts = [
  { type: 'text', text: 'Look 👀. ' },
  { type: 'provider_tool_call', ...CALL },
  { type: 'provider_tool_result', ...RESULT },
  { type: 'text', text: 'The 🌍 is blue.', sources },
  { type: 'file', ...IMAGE },
];
const message = { role: 'assistant', parts };
const whole = { type: 'assistant_message', message, finish: 'stop', usage };

function stepAfter(...events) {
  const logged = events.map((it, at) => ({ ...it, seq: at + 1, time: '2026-01-01T00:00:00Z' }));
  return reduceTranscript(emptyTranscript, logged).items.at(-1);
}

test.each([
  ['as it streams', deltas],
  ['once it is whole', [...deltas, whole]],
  ['without its deltas', [whole]],
])("a step has its sources and its provider's calls %s", (_, events) => {
  const step = stepAfter(started, ...events);
  const [first, unsafe] = step.sources;
  expect(step.text.slice(first.start, first.end)).toBe('🌍 is blue');
  expect(unsafe).toEqual({ title: 'Click' });
  expect(distinctSources(step.sources).map((it) => it.citations.length)).toEqual([2, 1]);
  expect(step.calls).toEqual([]);
  expect(step.providerCalls).toMatchObject([
    { toolName: 'web_search', state: 'completed', args: { query: 'sky' }, sources: [SKY], at: 9 },
  ]);
  expect(step.files).toEqual(events.includes(whole) ? [IMAGE] : []);
});

test('an attempt that is discarded keeps none of them', () => {
  const error = { code: 'server', message: 'Down.' };
  const step = stepAfter(started, ...deltas, { type: 'step_discarded', error, usage });
  expect(step).toMatchObject({ state: 'discarded', sources: [], providerCalls: [] });
});
