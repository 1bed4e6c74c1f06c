import { readdirSync, readFileSync } from 'node:fs';

import { describe, expect, test } from 'vitest';

import { emptyTranscript, reduceTranscript } from '../src/index.js';

/** The Rust fold is checked against the same files. */
const FOLDER = new URL('../../../testkit/transcripts/', import.meta.url);

function linesOf(name) {
  return readFileSync(new URL(name, FOLDER), 'utf8').trim().split('\n').map(JSON.parse);
}

const eventsOf = (name) => linesOf(name).map(({ event }) => event);
const stepsOf = ({ items }) => items.filter(({ type }) => type === 'step');
const innermost = (event) => (event.event ? innermost(event.event) : event);

function outline(transcript) {
  const { status, output, pending, summary, items } = transcript;
  const calls = stepsOf(transcript).at(-1)?.calls ?? [];
  const open = calls
    .filter(({ state }) => ['queued', 'waiting', 'running'].includes(state))
    .map(({ toolName, args, state, delegation }) => {
      const inner = delegation && outline(delegation.transcript);
      return [toolName, args, inner ? [inner.output, inner.open] : state];
    });
  const conversation = ['running', 'paused'].includes(status) ? undefined : items.flatMap(said);
  return {
    status,
    output,
    pending: pending.map((it) => it.callId),
    open,
    ...summary,
    conversation,
  };
}

function said(item) {
  if (item.type === 'message') return item.source === 'input' ? [] : [[item.role, item.text]];
  if (item.type !== 'step' || (item.text === '' && item.calls.length === 0)) return [];
  const result = (it) => [it.toolName, it.state === 'denied' ? `Denied: ${it.output}` : it.output];
  return [['assistant', item.text], ...item.calls.map(result)];
}

/** The transcript just before and just after the first event that passes the check. */
function around(name, check) {
  const events = eventsOf(name);
  const index = events.findIndex(check);
  const before = reduceTranscript(emptyTranscript, events.slice(0, index));
  return [before, reduceTranscript(before, events[index])];
}

describe.each(readdirSync(FOLDER))('%s', (name) => {
  const whole = () => reduceTranscript(emptyTranscript, eventsOf(name));

  test('agrees with the Rust fold after every event, and changes no earlier transcript', () => {
    const history = [];
    let [transcript, expected] = [emptyTranscript, {}];
    for (const { event, changes } of linesOf(name)) {
      transcript = reduceTranscript(transcript, event);
      expected = { ...expected, ...changes };
      expect(outline(transcript), `at ${event.seq}`).toEqual(expected);
      history.push([transcript, JSON.stringify(transcript)]);
    }
    for (const [earlier, json] of history) expect(JSON.stringify(earlier)).toBe(json);
    expect(transcript).toEqual(whole());
  });

  test('ends the same without deltas, with duplicates, and from a copy in JSON', () => {
    const events = eventsOf(name);
    const lasting = events.filter((event) => !innermost(event).type.endsWith('_delta'));
    expect(reduceTranscript(emptyTranscript, lasting)).toEqual(whole());
    expect(events.flatMap((it) => [it, it]).reduce(reduceTranscript, emptyTranscript)).toEqual(
      whole(),
    );
    const copied = (transcript, event) =>
      JSON.parse(JSON.stringify(reduceTranscript(transcript, event)));
    expect(events.reduce(copied, emptyTranscript)).toEqual(whole());
  });
});

test('shows a response as it is written', () => {
  const [before] = around('approvals.jsonl', ({ type }) => type === 'assistant_message');
  const [step] = stepsOf(before);
  expect(step).toMatchObject({ state: 'streaming', reasoning: 'Plan it', text: 'On it.' });
  expect(step.calls[3]).toMatchObject({ state: 'writing', argsText: '{"what":"bill"}' });
});

test('takes back what a discarded step said', () => {
  const [before, after] = around('retry-then-failure.jsonl', (it) => it.type === 'step_discarded');
  expect(stepsOf(before)).toMatchObject([{ text: 'Half an ans', reasoning: 'Hm' }]);
  expect(stepsOf(after)).toMatchObject([
    { state: 'discarded', text: '', reasoning: '', error: { code: 'truncated' } },
  ]);
  expect(after.items[0]).toBe(before.items[0]);
});

test.each([
  ['crash-in-a-step.jsonl', (step) => step.text],
  ['crash-in-a-tool.jsonl', (step) => step.calls[0].output],
  ['crash-in-a-sub-agent.jsonl', (step) => stepsOf(step.calls[1].delegation.transcript)[0].calls],
])('takes back what was streaming at %s', (name, streaming) => {
  const [before, after] = around(name, ({ type }) => type === 'run_resumed');
  expect(streaming(stepsOf(before)[0])).not.toHaveLength(0);
  expect(streaming(stepsOf(after)[0])).toHaveLength(0);
});

test('passes over an event of an unknown type', () => {
  const [before] = around('approvals.jsonl', ({ type }) => type === 'run_resumed');
  const event = {
    seq: before.lastSeq + 1,
    time: new Date(before.updatedAt).toISOString(),
    type: 'new',
  };
  expect(reduceTranscript(before, event)).toEqual({ ...before, lastSeq: event.seq });
});

// Work that grew with the run would take minutes here.
test("takes a sub-agent's 100,000 events one at a time", () => {
  const logged = eventsOf('approvals.jsonl');
  const opening = logged.slice(0, logged.findIndex((it) => it.type === 'delegation_started') + 1);
  const { delegation_id, time } = opening.at(-1);
  let transcript = reduceTranscript(emptyTranscript, opening);
  for (let seq = 1; seq <= 100_000; seq++) {
    const log = { type: 'log', level: 'info', title: 'Tick', content: '' };
    const fields =
      seq === 1
        ? { type: 'step_started', step: 1 }
        : seq % 2
          ? log
          : { type: 'text_delta', text: 'ab' };
    const event = { seq, time, ...fields };
    const wrapper = { seq: opening.length + seq, time, type: 'delegation_event', delegation_id };
    transcript = reduceTranscript(transcript, { ...wrapper, event });
  }
  const { items } = stepsOf(transcript)[0].calls[1].delegation.transcript;
  expect(items).toHaveLength(50_000);
  expect(items[0].text).toHaveLength(100_000);
});

test('data is an item, which later data with its name and id replaces', () => {
  const time = '2030-01-01T00:00:00.000Z';
  const events = [
    { name: 'weather', id: 'oslo', value: 'loading' },
    { name: 'weather', value: 'rain' },
    { name: 'progress', value: 1, transient: true },
    { name: 'text-start', value: {}, format: 'ai-sdk', echo: true },
    { name: 'weather', id: 'oslo', value: 'sun' },
  ].map((data, index) => ({ seq: index + 1, run_id: 'run', time, type: 'data', ...data }));
  const before = reduceTranscript(emptyTranscript, events.slice(0, -1));
  const after = reduceTranscript(before, events);
  expect(before.items.map(({ value }) => value)).toEqual(['loading', 'rain']);
  expect(after.items.map(({ value }) => value)).toEqual(['sun', 'rain']);
  expect(after.items[0].id).toBe(before.items[0].id);
});
