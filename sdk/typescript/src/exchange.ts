// One HTTP request and its response, given up when the server falls silent.

import { asError, lost, RunstreamError } from './error.js';
import { childOf, unlessAborted } from './waiting.js';

/** What Node says when no connection was made. Browsers do not tell. */
const NO_CONNECTION = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'EHOSTUNREACH', 'ENETUNREACH'];

export class Exchange {
  readonly #url: URL;
  readonly #controller: AbortController;
  readonly #decoder = new TextDecoder();
  #body: ReadableStreamDefaultReader<Uint8Array> | undefined;

  constructor(url: URL, signal: AbortSignal | undefined) {
    this.#url = url;
    this.#controller = childOf(signal);
  }

  async send(send: typeof fetch, init: RequestInit, patienceMs: number): Promise<Response> {
    const { signal } = this.#controller;
    const response = await this.#within(patienceMs, () => send(this.#url, { ...init, signal }));
    this.#body = response.body?.getReader();
    return response;
  }

  /** The next piece of the body, or `undefined` at its end. */
  async read(patienceMs: number): Promise<string | undefined> {
    const chunk = await this.#within(patienceMs, async () => this.#body?.read());
    return chunk?.value && this.#decoder.decode(chunk.value, { stream: true });
  }

  async readAll(patienceMs: number): Promise<string> {
    let text = '';
    for (let piece; (piece = await this.read(patienceMs)) !== undefined;) text += piece;
    return text;
  }

  close(): void {
    this.#controller.abort();
  }

  async #within<T>(patienceMs: number, work: () => Promise<T>): Promise<T> {
    const { signal } = this.#controller;
    const giveUp = () => this.#controller.abort(lost(`it was silent for ${patienceMs} ms`));
    const timer = setTimeout(giveUp, patienceMs);
    try {
      return await unlessAborted(work(), signal);
    } catch (error) {
      throw signal.aborted ? signal.reason : this.#explain(asError(error));
    } finally {
      clearTimeout(timer);
    }
  }

  #explain(error: Error): RunstreamError {
    const cause: Error & { code?: string } = error.cause instanceof Error ? error.cause : error;
    if (!cause.code || !NO_CONNECTION.includes(cause.code)) {
      // A browser hides a refusal of the page's origin behind the same error as a broken network.
      const page = typeof location === 'undefined' ? this.#url.origin : location.origin;
      const hint = `. If this lasts, check that its \`allowed_origins\` has ${page}`;
      return lost(cause.message + (page === this.#url.origin || this.#body ? '' : hint), error);
    }
    const message = `Cannot reach ${this.#url.origin}: ${cause.code}. Is the server running?`;
    return new RunstreamError({ code: 'unreachable', message }, { cause: error });
  }
}
