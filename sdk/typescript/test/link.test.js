// What no real server does on request: long waits, and streams that repeat or skip events.

import { afterEach, beforeEach, expect, test, vi } from 'vitest';

import { Runstream } from '../src/index.js';
import { record } from './support.js';

beforeEach(() => vi.useFakeTimers({ now: 0 }));
afterEach(() => vi.useRealTimers());

/** Notes each request as `SECONDS KIND after CURSOR`. */
function connect(respond) {
  const requests = [];
  const fetch = async (url, { headers }) => {
    const kind = headers.has('accept') ? 'sse' : 'poll';
    requests.push(`${Date.now() / 1000} ${kind} after ${url.searchParams.get('after')}`);
    return respond(kind);
  };
  const stream = new Runstream({ baseUrl: 'http://localhost', fetch }).agents.streamExecution('r');
  const heard = record(stream, 'event', 'log', 'connectionChange');
  stream.connect();
  return { stream, requests, heard };
}

/** A stream that gives each piece after its wait in seconds, and then stays silent. */
function sse(...pieces) {
  const start = (controller) => {
    for (const [seconds, text] of pieces) {
      setTimeout(() => controller.enqueue(new TextEncoder().encode(text)), seconds * 1000);
    }
  };
  return new Response(new ReadableStream({ start }), {
    headers: { 'content-type': 'text/event-stream' },
  });
}

const frame = (seq, fields = { type: 'from_the_future' }) =>
  `data: ${JSON.stringify({ seq, ...fields })}\n\n`;

test('waits 1, 2, 4, 8 and 10 s, then polls every 2 s and tries the stream every 10 s', async () => {
  const { stream, requests, heard } = connect((kind) =>
    kind === 'sse' ? new Response('', { status: 502 }) : Response.json({ events: [], done: false }),
  );
  await vi.advanceTimersByTimeAsync(46_000);
  const times = (kind) => requests.filter((it) => it.includes(kind)).map((it) => parseInt(it));
  expect(times('sse')).toEqual([0, 1, 3, 7, 15, 25, 35, 45]);
  expect(times('poll')).toEqual([25, 27, 29, 31, 33, 35, 37, 39, 41, 43, 45]);
  expect(heard.connectionChange).toMatchObject([{ connected: false }, { transport: 'poll' }]);

  stream.close();
  await vi.advanceTimersByTimeAsync(0);
  expect(vi.getTimerCount()).toBe(0);
});

test('lives on heartbeats, and takes two and a half missed ones for a dead link', async () => {
  const { stream, requests } = connect(() => sse([0, frame(1)], [30, ': heartbeat\n\n']));
  await vi.advanceTimersByTimeAsync(70_000);
  expect(requests).toEqual(['0 sse after 0', '68.5 sse after 1']);
  stream.close();
});

test('drops duplicates, passes unknown types on, and reconnects at a gap', async () => {
  const log = { type: 'log', level: 'warn', title: 'Slow', content: 'Very' };
  const responses = [
    [
      [0, frame(1) + frame(1) + frame(2, { type: 'constructor' })],
      [1, frame(4)],
    ],
    [[0, frame(2) + frame(3, log) + frame(4)]],
  ];
  const { stream, requests, heard } = connect(() => sse(...responses.shift()));
  await vi.advanceTimersByTimeAsync(3000);
  expect(requests).toEqual(['0 sse after 0', '2 sse after 2']);
  expect(heard.event.map(({ seq }) => seq)).toEqual([1, 2, 3, 4]);
  expect(heard.log).toMatchObject([{ type: 'warn', title: 'Slow', content: 'Very' }]);
  stream.close();
});

test('says so when the server is not Runstream', async () => {
  const { stream } = connect(() => new Response('<!doctype html>'));
  await vi.advanceTimersByTimeAsync(26_000);
  await expect(stream.wait()).rejects.toThrow('Check `baseUrl`');
});
