import { readFileSync } from 'node:fs';

import { findChromium, findRunstream, gate, runSample, samplesOf } from '@runstream/testkit';
import { describe, expect, onTestFinished, test, vi } from 'vitest';

import { emptyTranscript, partialOutput, reduceTranscript } from '../src/index.js';
import { PartialJson } from '../src/partial/parser.js';
import { browsing, bundle } from './browsing.js';
import { next, seeded, serving } from './support.js';

/** Rust and Python are checked against the same file. */
const CASES = JSON.parse(readFileSync(new URL('../../../testkit/partial.json', import.meta.url)));
const TEXTS = ['a', 'é', '🙂', '"', '\\', '\n', '```', '__proto__', 'constructor', ' ', '\u0001'];
const WORDS = ['0', '-12', '3.25e+2', '1E-2', '1234567', 'true', 'false', 'null'];

/** JSON with any spacing, and with any characters escaped. No object has a key twice. */
function anyJson(random, depth = 0) {
  const pick = (list) => list[random(list.length)];
  const some = (make) => Array.from({ length: random(5) }, make);
  const spaced = (json) => pick(['', ' ', '\r\n\t']) + json + pick(['', ' ']);
  const text = () => some(() => pick(TEXTS)).join('');
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const quoted = (it) => (random(2) ? JSON.stringify(it) : `"${it.replace(/[^]/g, escaped)}"`);
  const inner = () => anyJson(random, depth + 1);
  const kind = random(depth > 3 ? 2 : 5);
  if (kind < 2) return spaced(kind ? quoted(text()) : pick(WORDS));
  if (kind === 2) return spaced(`[${some(inner)}]`);
  return spaced(`{${[...new Set(some(text))].map((key) => `${spaced(quoted(key))}:${inner()}`)}}`);
}

function isPrefix(part, whole) {
  if (typeof part === 'string') return whole.startsWith(part) && part.isWellFormed();
  if (typeof part !== 'object' || part === null) return part === undefined || part === whole;
  const inner = Object.entries(part);
  const unfinished = inner.filter(([key, it]) => JSON.stringify(it) !== JSON.stringify(whole[key]));
  return (
    Object.getPrototypeOf(part) === Object.getPrototypeOf(whole) &&
    unfinished.length <= 1 &&
    inner.every(([key, it]) => Object.hasOwn(whole, key) && isPrefix(it, whole[key]))
  );
}

function logged(transcript, fields) {
  const time = '2030-01-01T00:00:00.000Z';
  return reduceTranscript(transcript, { seq: transcript.lastSeq + 1, time, ...fields });
}

test('any split of any JSON ends in the whole value, by prefixes that are never changed', () => {
  const random = seeded(7);
  for (let round = 0; round < 600; round++) {
    const [json, parser, seen] = [anyJson(random), new PartialJson(), []];
    for (let at = 0; at < json.length;) {
      parser.push(json.slice(at, (at += 1 + random(6))));
      seen.push([parser.value, JSON.stringify(parser.value)]);
    }
    parser.end();
    expect(JSON.stringify(parser.value), json).toBe(JSON.stringify(JSON.parse(json)));
    const isSound = ([value, then], at) =>
      JSON.stringify(value) === then && isPrefix(value, (seen[at + 1] ?? [parser.value])[0]);
    expect(seen.every(isSound), json).toBe(true);
  }
});

test.each(CASES.texts)('the value of $text', ({ text, value }) => {
  for (const pieces of [[text], text.split('')]) {
    const parser = new PartialJson();
    for (const piece of pieces) parser.push(piece);
    expect(JSON.stringify(parser.value)).toBe(JSON.stringify(value));
  }
});

test('JSON that is too deep has no value', () => {
  const parser = new PartialJson();
  parser.push('['.repeat(100_000));
  expect(parser.value).toBeUndefined();
});

test.each(CASES.logs)('$name, also from a copy in JSON', ({ tool, events }) => {
  let transcript = emptyTranscript;
  const earlier = [];
  for (const [event, value] of events) {
    transcript = logged(transcript, { ...CASES.defaults[event.type], ...event });
    const copy = JSON.parse(JSON.stringify(transcript));
    expect(partialOutput(copy, { tool }), `at ${transcript.lastSeq}`).toEqual(value);
    earlier.push([transcript, value]);
  }
  const inAnyOrder = [...earlier.filter((_, at) => at % 2), ...earlier.toReversed()];
  for (const [it, value] of inAnyOrder) expect(partialOutput(it, { tool })).toEqual(value);
});

test.each([
  ['a list', (count) => Array.from({ length: count }, (_, id) => ({ id, tags: ['a'] }))],
  [
    'an object',
    (count) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`k${n}`, n])),
  ],
])('the work for %s is in line with its length', (_, make) => {
  const push = vi.spyOn(PartialJson.prototype, 'push');
  onTestFinished(() => push.mockRestore());
  const json = JSON.stringify({ all: make(3000) });
  let transcript = logged(emptyTranscript, { type: 'step_started', step: 1 });
  let [copied, updates] = [0, 0];
  const known = new WeakSet();
  const countNew = (value) => {
    if (typeof value !== 'object' || known.has(value)) return;
    known.add(value);
    for (const inner of Object.values(value)) {
      copied += 1;
      countNew(inner);
    }
  };
  for (const text of json.match(/.{1,4}/g)) {
    transcript = logged(transcript, { type: 'text_delta', text });
    updates += Number(!known.has(partialOutput(transcript)));
    countNew(partialOutput(transcript));
  }
  expect(JSON.stringify(partialOutput(transcript))).toBe(json);
  expect(push.mock.calls.join('')).toBe(json);
  expect(copied).toBeLessThan(34 * json.length);
  expect(updates).toBeGreaterThan(400);
});

describe.skipIf(!findRunstream())("a stream's partial output", () => {
  const site = serving();
  const options = { output_schema: { type: 'object', required: ['stops'] } };
  const start = () => site.client().agents.stream('default', { task: 'Go', options });

  test('grows, is taken back by a retry and a failed validation, and ends whole', async () => {
    const steps = [{ stops: ['Fj'] }, undefined, { wrong: 'x' }, undefined, { stops: ['Fort'] }];
    const gates = steps.map(gate);
    site.model.script(
      ['{"stops": ["Fj', gates[0], { status: 500, message: 'Oops.' }],
      [gates[1], '{"wrong": "x', gates[2], '"}'],
      [gates[3], '```json\n{"stops": ["Fort', gates[4], '"], "hours": 1', '2}\n```'],
    );
    let last;
    for await (last of (await start()).partialOutput()) {
      if (steps.length === 0 || JSON.stringify(last) !== JSON.stringify(steps[0])) continue;
      steps.shift();
      gates.shift().open();
    }
    expect(last).toEqual({ stops: ['Fort'], hours: 12 });
  });

  test('is right for a reader that goes on from the middle of the answer', async () => {
    const rest = gate();
    site.model.script(['{"stops": [', rest, '["inner"]', ']}']);
    const first = await start();
    const [{ event }] = await Promise.all([next(first, 'textDelta'), first.connect()]);
    first.close();
    const again = site.client().agents.streamExecution(first.executionId, { after: event.seq });
    const values = [];
    for await (const value of again.partialOutput()) {
      values.push(value);
      rest.open();
    }
    expect([values[0], values.at(-1)]).toEqual([{ stops: [] }, { stops: [['inner']] }]);
  });

  test('throws if no answer fits', async () => {
    site.model.respond = () => ['{}'];
    const reading = async () => {
      for await (const value of (await start()).partialOutput()) expect(value ?? {}).toEqual({});
    };
    await expect(reading()).rejects.toMatchObject({ code: 'invalid_output' });
  });

  test('is printed by the sample in the manual', async () => {
    site.model.script(['{"stops": ["Fjord", ', '"Fort"]}']);
    const lines = [];
    const scope = { client: site.client(), console: { log: (line) => lines.push(line) } };
    await runSample(samplesOf('structured-output.md', 'js')[0], { scope, result: 'true' });
    expect(lines.at(-1)).toBe('Fjord, Fort');
  });
});

describe.skipIf(!findRunstream() || !findChromium())('in React', () => {
  const { site, tabs } = browsing();

  test("the manual's component draws the answer as it grows, and starts again after a retry", async () => {
    const [failing, ending] = [gate(), gate()];
    site.model.script(
      ['{"stops": ["Zoo", "Pa', failing, { status: 500, message: 'Oops.' }],
      ['{"stops": ["Fj', ending, 'ord"]}'],
    );
    const { executionId } = await site.client().agents.execute('default', { task: 'Go' });
    const content = await bundle(`${samplesOf('structured-output.md', 'jsx')[0]}
      import { createRoot } from 'react-dom/client';
      import { Runstream } from '@runstream/sdk';
      const client = new Runstream(window.settings);
      createRoot(document.body).render(<Plan client={client} executionId="${executionId}" />);`);
    const [page] = await tabs(1, site.server);
    await page.addScriptTag({ content, type: 'module' });
    const stops = expect.poll(() => page.locator('li').allTextContents(), { timeout: 20_000 });
    await stops.toEqual(['Zoo', 'Pa']);
    failing.open();
    await stops.toEqual(['Fj']);
    ending.open();
    await stops.toEqual(['Fjord']);
  });
});
