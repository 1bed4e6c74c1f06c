import { createParser } from 'eventsource-parser';

import { lost } from '../error.js';
import { type Http, parse } from '../http.js';
import type { SessionEvent } from '../wire.js';
import { type Cursor, type Feed, type Frame, silenceFor } from './feed.js';

/** Assumed if a proxy has dropped the header that gives it. */
const USUAL_HEARTBEAT_MS = 15_000;

/** Waits for the first bytes too, which the server sends at once and a buffering proxy holds. */
export async function openSse(http: Http, cursor: Cursor, signal: AbortSignal): Promise<Feed> {
  const { response, exchange } = await http.open({
    path: [`${cursor.of}s`, cursor.id, 'events'],
    query: { after: cursor.after, deltas: cursor.deltas },
    headers: { accept: 'text/event-stream' },
    signal,
  });
  const heartbeatMs = Number(response.headers.get('runstream-heartbeat-ms')) || USUAL_HEARTBEAT_MS;
  const feed = { transport: 'sse', silenceMs: silenceFor(heartbeatMs) } as const;
  if (response.status === 204) return { ...feed, next: () => Promise.resolve(undefined) };
  if (!response.headers.get('content-type')?.startsWith('text/event-stream')) {
    throw lost('the response is not an event stream');
  }

  const frames: Frame[] = [];
  const parser = createParser({
    onEvent: ({ data, id }) => frames.push({ event: parse(data) as SessionEvent, cursor: id }),
  });
  const read = async (patienceMs: number) => {
    const text = await exchange.read(patienceMs);
    if (text === undefined) throw lost(`the stream ended before the ${cursor.of}`);
    parser.feed(text);
  };
  await read(http.timing.timeoutMs);
  return {
    ...feed,
    async next() {
      while (frames.length === 0) await read(feed.silenceMs);
      return frames.splice(0);
    },
  };
}
