import { type ListOptions, listQuery, type PageOptions, pageQuery } from './executions.js';
import type { Http, RequestOptions } from './http.js';
import { randomId } from './ids.js';
import type { Dialer } from './link/dialer.js';
import { type FollowOptions, SessionStream } from './session-stream.js';
import { type FileOptions, inputOf, start, type Started, type StartOptions } from './start.js';
import { ExecutionStream } from './stream.js';
import type { BodyOf, Execution, Input, OnBusy, Page, Session, SessionMessage } from './wire.js';

export interface MessageOptions extends StartOptions, FileOptions {
  message: Input;
  /**
   * The run to continue, or `null` for the start; the head by default. To edit a message, send the
   * new text with the `parent` of that message's run.
   */
  parent?: string | null | undefined;
  /** What to do if the session has an unfinished run; `queue` by default. */
  onBusy?: OnBusy | undefined;
}

export interface SessionOptions extends RequestOptions {
  agent: string;
  /** Whose it is, as are all its runs. A user's token makes only its own user's. */
  user?: string | undefined;
  /** Your own notes on it. Tokens see them, and no run does. */
  metadata?: Session['metadata'] | undefined;
  /** For the tools of its runs. */
  context?: unknown;
  /** An id of your own. Making the same session again changes nothing. */
  id?: string | undefined;
}

export type RegenerateOptions = Omit<MessageOptions, 'message' | 'parent' | 'context' | 'files'>;

/** What is left out stays as it is. */
export interface SessionChanges extends RequestOptions {
  /** Switches to the branch that ends at this run, or with `null` to the start. */
  head?: string | null | undefined;
  title?: string | undefined;
  /** Takes the place of all its metadata. */
  metadata?: Session['metadata'] | undefined;
}

export interface ForkOptions extends RequestOptions {
  /** The finished run to continue from; the head by default. */
  from?: string | undefined;
  /** The new session's title, which a second request sets. By default it is the original's. */
  title?: string | undefined;
}

export interface MessageQuery extends PageOptions {
  /** The run at the end of the branch to read; the session's head by default. */
  head?: string | undefined;
}

/** Conversations, which keep their history from one run to the next. */
export class Sessions {
  readonly #dialer: Dialer;
  readonly #http: Http;

  /** @internal */
  constructor(dialer: Dialer) {
    this.#dialer = dialer;
    this.#http = dialer.http;
  }

  create(options: SessionOptions): Promise<Session> {
    const { agent, user, metadata, context, id = `ses_${randomId()}`, signal } = options;
    const body: BodyOf<'createSession'> = { agent, user, metadata, context, id };
    return this.#http.retrying({ method: 'POST', path: ['sessions'], body, signal });
  }

  get(id: string, { signal }: RequestOptions = {}): Promise<Session> {
    return this.#http.retrying({ path: ['sessions', id], signal });
  }

  /** The most recently used first. */
  list(options: ListOptions = {}): Promise<Page<Session>> {
    const query = listQuery(options);
    return this.#http.retrying({ path: ['sessions'], query, signal: options.signal });
  }

  /** Those of one branch, oldest first. `limit` counts runs. */
  messages(id: string, options: MessageQuery = {}): Promise<Page<SessionMessage>> {
    const path = ['sessions', id, 'messages'];
    const query = { head: options.head, ...pageQuery(options) };
    return this.#http.retrying({ path, query, signal: options.signal });
  }

  /** Starts the session's next run, and resolves once it is stored. */
  async send(id: string, options: MessageOptions): Promise<Started> {
    const body: BodyOf<'sendMessage'> = {
      ...inputOf(options, 'message'),
      parent: options.parent,
      on_busy: options.onBusy,
    };
    return start(this.#http, ['sessions', id, 'messages'], body, options);
  }

  /** Starts the session's next run, and gives its stream, which is not yet connected. */
  async stream(id: string, options: MessageOptions): Promise<ExecutionStream> {
    const { executionId } = await this.send(id, options);
    return new ExecutionStream(this.#dialer, executionId, { signal: options.signal });
  }

  /** Starts another answer to the input of one of its runs, which becomes the head. */
  regenerate(id: string, executionId: string, options: RegenerateOptions = {}): Promise<Started> {
    const body = { session_id: id, on_busy: options.onBusy };
    return start(this.#http, ['runs', executionId, 'regenerate'], body, options);
  }

  /** Switches its branch, renames it, or replaces its metadata. */
  update(id: string, { head, title, metadata, signal }: SessionChanges): Promise<Session> {
    const body: BodyOf<'updateSession'> = { head, title, metadata };
    return this.#http.once({ method: 'PATCH', path: ['sessions', id], body, signal });
  }

  /** Makes a new session that continues from one of this one's runs. */
  async fork(id: string, { from, title, signal }: ForkOptions = {}): Promise<Session> {
    const fork = await this.#http.retrying<Session>({
      method: 'POST',
      path: ['sessions', id, 'fork'],
      headers: { 'idempotency-key': randomId() },
      body: { from },
      signal,
    });
    return title === undefined ? fork : this.update(fork.id, { title, signal });
  }

  /** The stream of all that happens in it. It makes no request until a loop reads it. */
  follow(id: string, options: FollowOptions = {}): SessionStream {
    return new SessionStream(this.#dialer, id, options);
  }

  /** Cancels whichever run is live, and gives it. */
  async cancel(id: string, { signal }: RequestOptions = {}): Promise<Execution | null> {
    const path = ['sessions', id, 'cancel'];
    return (await this.#http.once<{ run: Execution | null }>({ method: 'POST', path, signal })).run;
  }

  /** Cancels and deletes its runs, then it. */
  delete(id: string, { signal }: RequestOptions = {}): Promise<void> {
    return this.#http.once({ method: 'DELETE', path: ['sessions', id], signal });
  }
}
