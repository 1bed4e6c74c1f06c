// Requests to the API, and the schedule on which they are tried again.

import { Credential } from './credential.js';
import { invalid, isTransient, RunstreamError, wasNeverSent } from './error.js';
import { Exchange } from './exchange.js';
import { baseOf, type ClientOptions, LONGEST_TIMER_MS, type Timing, timingOf } from './options.js';
import { sleep, unlessAborted } from './waiting.js';
import type { ErrorInfo } from './wire.js';

export interface RequestOptions {
  /** Stops waiting. It never cancels a run. */
  signal?: AbortSignal | undefined;
}

export interface Request extends RequestOptions {
  method?: 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** The segments after `/v1/`, unescaped. */
  path: readonly string[];
  query?: Record<string, string | number | boolean | undefined>;
  headers?: Record<string, string>;
  /** Sent as JSON. */
  body?: unknown;
  /** Sent as it is, in place of `body`. */
  content?: Blob | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;
  /** Sends it, unless the client has a `fetch` of its own. */
  fetch?: typeof fetch | undefined;
}

/** A slow link gets a millisecond more for each of these that it has to carry. */
const SLOWEST_BYTES_PER_MS = 64;

export class Http {
  readonly timing: Timing;
  readonly credential: Credential;
  readonly #base: URL;
  readonly #ownFetch: typeof fetch | undefined;

  constructor(options: ClientOptions) {
    this.#base = baseOf(options);
    this.timing = timingOf(options);
    this.credential = new Credential(options, this.timing.timeoutMs);
    this.#ownFetch = options.fetch;
  }

  url(path: readonly string[], query: Request['query'] = {}): URL {
    const url = new URL(path.map(segment).join('/'), this.#base);
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    return url;
  }

  /** Gives a successful response as soon as its headers come. The caller closes the exchange. */
  async open(request: Request): Promise<{ response: Response; exchange: Exchange }> {
    if (request.content) {
      // A stream cannot be sent twice, and a refusal in the middle of a body may never be seen.
      this.credential.forget();
      return this.#send(request);
    }
    try {
      return await this.#send(request);
    } catch (error) {
      const refused = error instanceof RunstreamError && error.status === 401;
      if (refused && this.credential.forget()) return this.#send(request);
      throw error;
    }
  }

  /** A plain `fetch` with the credential, for a caller that reads the response itself. */
  async fetch(url: RequestInfo | URL, init: RequestInit): Promise<Response> {
    const attempt = async () => {
      const headers = new Headers(init.headers);
      const secret = await this.credential.get();
      if (secret) headers.set('authorization', `Bearer ${secret}`);
      const send = this.#ownFetch ?? fetch;
      return send(url, { ...init, headers, cache: 'no-store' });
    };
    const response = await attempt();
    if (response.status !== 401 || !this.credential.forget()) return response;
    await response.body?.cancel();
    return attempt();
  }

  /** For a request that must not be repeated. */
  async once<T>(request: Request): Promise<T> {
    const { response, exchange } = await this.open(request);
    try {
      return response.status === 204
        ? (undefined as T)
        : (parse(await exchange.readAll(this.timing.timeoutMs)) as T);
    } finally {
      exchange.close();
    }
  }

  /** Tries again after each reconnection delay, unless the server was never there. */
  async retrying<T>(request: Request): Promise<T> {
    for (const [attempt, delay] of this.timing.reconnectDelaysMs.entries()) {
      try {
        return await this.once(request);
      } catch (error) {
        if (!isTransient(error) || (attempt === 0 && wasNeverSent(error))) throw error;
      }
      await sleep(delay, request.signal);
    }
    return this.once(request);
  }

  /** Tries until the server answers or refuses, however long that takes. */
  async insisting<T>(request: Request): Promise<T> {
    const { reconnectDelaysMs, pollIntervalMs } = this.timing;
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.once(request);
      } catch (error) {
        if (!isTransient(error)) throw error;
      }
      await sleep(reconnectDelaysMs[attempt] ?? pollIntervalMs, request.signal);
    }
  }

  async #send({ method, path, query, signal, ...request }: Request) {
    const url = this.url(path, query);
    const headers = new Headers(request.headers);
    const secret = await unlessAborted(this.credential.get(), signal);
    if (secret) headers.set('authorization', `Bearer ${secret}`);
    const { size, type, ...payload } = payloadOf(request);
    if (type) headers.set('content-type', type);

    const { timeoutMs } = this.timing;
    const sendingMs = Math.floor(size / SLOWEST_BYTES_PER_MS);
    const patienceMs = Math.min(timeoutMs + sendingMs, LONGEST_TIMER_MS);
    const exchange = new Exchange(url, signal);
    try {
      // With its cache on, Chromium makes tabs that ask for the same URL wait for one another.
      const init = { method, headers, redirect: 'manual', cache: 'no-store', ...payload } as const;
      const send = this.#ownFetch ?? request.fetch ?? fetch;
      const response = await exchange.send(send, init, patienceMs);
      if (response.ok) return { response, exchange };
      throw refusal(response, await exchange.readAll(timeoutMs));
    } catch (error) {
      exchange.close();
      throw error;
    }
  }
}

interface Payload extends RequestInit {
  size: number;
  type?: string;
  duplex?: 'half';
}

function payloadOf({ body, content }: Pick<Request, 'body' | 'content'>): Payload {
  if (content) {
    const size = content instanceof Blob ? content.size : Infinity;
    // Unless it may neither redirect nor prompt, `fetch` keeps a copy of all that it sends.
    const uncopied = { redirect: 'error', window: null, duplex: 'half' } as const;
    return { body: content as BodyInit, size, type: 'application/octet-stream', ...uncopied };
  }
  if (body === undefined) return { size: 0 };
  const json = wellFormedJson(body);
  return { body: json, size: json.length, type: 'application/json' };
}

/** An empty or dotted name would lead to another route, escaped or not. */
function segment(name: unknown): string {
  if (typeof name === 'string' && !/^\.{0,2}$/.test(name)) return encodeURIComponent(name);
  throw invalid(`${JSON.stringify(name)} is not an id or a name.`);
}

/** The server refuses a lone surrogate, the only kind that `JSON.stringify` writes as an escape. */
function wellFormedJson(value: unknown): string {
  return JSON.stringify(value).replace(/\\\\|\\ud[89a-f][\da-f]{2}/g, (escape) =>
    escape === '\\\\' ? escape : '\ufffd',
  );
}

export function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch (cause) {
    const message = 'The response is not that of a Runstream server. Check `baseUrl`.';
    throw new RunstreamError({ code: 'bad_response', message }, { cause });
  }
}

/** The body may be a proxy's page rather than the server's JSON. */
function refusal({ status, headers }: Response, body: string): RunstreamError {
  let told: Partial<ErrorInfo> | undefined;
  try {
    told = (JSON.parse(body) as { error?: ErrorInfo }).error;
  } catch {
    // The status is all there is to tell.
  }
  const answer = status < 400 ? 'with a redirect. Check `baseUrl`' : status;
  const { code = 'bad_response', message = `The server answered ${answer}.` } = told ?? {};
  const seconds = headers.get('retry-after') ?? '';
  const retryAfterMs = /^\d+$/.test(seconds) ? Number(seconds) * 1000 : undefined;
  return new RunstreamError({ code, message }, { status, retryAfterMs });
}
