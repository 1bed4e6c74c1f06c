import { asError, invalid, RunstreamError } from './error.js';
import type { ClientOptions } from './options.js';

/** The key or token that requests carry. */
export class Credential {
  readonly #source: ClientOptions['token'];
  readonly #timeoutMs: number;
  #known: string | undefined;
  #asking: Promise<string> | undefined;

  constructor({ apiKey, token }: ClientOptions, timeoutMs: number) {
    if (apiKey && token) throw invalid('Give `apiKey` or `token`, not both.');
    this.#source = token ?? apiKey;
    this.#timeoutMs = timeoutMs;
    if (this.#source && typeof this.#source !== 'function') this.#known = checked(this.#source);
  }

  async get(): Promise<string | undefined> {
    if (this.#known !== undefined || typeof this.#source !== 'function') return this.#known;
    this.#asking ??= this.#ask(this.#source).finally(() => (this.#asking = undefined));
    return this.#asking;
  }

  /** Makes the next request ask for a new token. False if there is nobody to ask. */
  forget(): boolean {
    const renewable = typeof this.#source === 'function';
    if (renewable) this.#known = undefined;
    return renewable;
  }

  async #ask(callback: () => string | Promise<string>): Promise<string> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const late = new Promise<never>((_, reject) => {
      timer = setTimeout(reject, this.#timeoutMs, new Error('It gave no answer in time.'));
    });
    let token;
    try {
      token = await Promise.race([callback(), late]);
    } catch (cause) {
      const message = `The token callback failed: ${asError(cause).message}`;
      throw new RunstreamError({ code: 'token_unavailable', message }, { cause });
    } finally {
      clearTimeout(timer);
    }
    return (this.#known = checked(token));
  }
}

/** `fetch` would quote a bad secret in its own error. */
function checked(secret: unknown): string {
  if (typeof secret === 'string' && /^[!-~]+$/.test(secret.trim())) return secret.trim();
  throw invalid('A key or token must be a string of ASCII characters, with no spaces.');
}
