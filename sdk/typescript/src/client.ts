import { invalid } from './error.js';
import { Executions, type PageOptions, pageQuery, type ReadOptions } from './executions.js';
import { Http, type RequestOptions } from './http.js';
import { randomId } from './ids.js';
import { Dialer } from './link/dialer.js';
import type { ClientOptions } from './options.js';
import { ExecutionStream } from './stream.js';
import type {
  Agent,
  BodyOf,
  Execution,
  Input,
  Message,
  OnBusy,
  Page,
  RunOptions,
  Scope,
  Session,
  SessionMessage,
  Token,
} from './wire.js';

interface StartOptions extends RequestOptions {
  /** Any JSON, such as who is logged in. Tools get it, and the model does not. */
  context?: unknown;
  /** Limits and client tools for this run alone. */
  options?: RunOptions | undefined;
  /** A start that repeats a key attaches to the first one's run. One is made up by default. */
  idempotencyKey?: string | undefined;
}

export interface TaskOptions extends StartOptions {
  task: Input;
  /** The conversation before this turn. */
  history?: Message[] | undefined;
}

export interface MessageOptions extends StartOptions {
  message: Input;
  /** What to do if the session has an unfinished run; `queue` by default. */
  onBusy?: OnBusy | undefined;
}

export interface SessionOptions extends RequestOptions {
  agent: string;
  /** For the tools of its runs. */
  context?: unknown;
  /** An id of your own. Making the same session again changes nothing. */
  id?: string | undefined;
}

export type TokenOptions = RequestOptions &
  ({ sessionId: string; executionId?: never } | { executionId: string; sessionId?: never }) & {
    /** `read`, `send` and `cancel` by default. */
    scopes?: Scope[] | undefined;
    /** In seconds: 900 by default, and a day at most. */
    expiresIn?: number | undefined;
  };

/** A run that is stored, and goes on whether or not anyone reads it. */
export interface Started {
  executionId: string;
  execution: Execution;
}

/** The server calls it `input`, so its own complaint would mislead. */
function inputOf<Name extends string>(options: Partial<Record<Name, Input>>, name: Name): Input {
  const input: Input | undefined = options[name];
  if (input?.length) return input;
  throw invalid(`\`${name}\` must be a string or an array of messages, and not empty.`);
}

async function start(
  http: Http,
  path: string[],
  body: object,
  options: StartOptions,
): Promise<Started> {
  const execution = await http.retrying<Execution>({
    method: 'POST',
    path,
    headers: { 'idempotency-key': options.idempotencyKey ?? randomId() },
    body: { ...body, context: options.context, options: options.options },
    signal: options.signal,
  });
  return { executionId: execution.id, execution };
}

export class Agents {
  readonly #dialer: Dialer;

  /** @internal */
  constructor(dialer: Dialer) {
    this.#dialer = dialer;
  }

  list({ signal }: RequestOptions = {}): Promise<Page<Agent>> {
    return this.#dialer.http.retrying({ path: ['agents'], signal });
  }

  /** Starts a run, and resolves once it is stored. */
  async execute(agent: string, options: TaskOptions): Promise<Started> {
    const body: BodyOf<'startRun'> = { input: inputOf(options, 'task'), history: options.history };
    return start(this.#dialer.http, ['agents', agent, 'runs'], body, options);
  }

  /** Starts a run, and gives its stream, which is not yet connected. */
  async stream(agent: string, options: TaskOptions): Promise<ExecutionStream> {
    const { executionId } = await this.execute(agent, options);
    return this.streamExecution(executionId, { signal: options.signal });
  }

  /** The stream of a run that is live or has ended. It makes no request until it is connected. */
  streamExecution(executionId: string, options: ReadOptions = {}): ExecutionStream {
    return new ExecutionStream(this.#dialer, executionId, options);
  }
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

  create({ agent, context, id = `ses_${randomId()}`, signal }: SessionOptions): Promise<Session> {
    const body: BodyOf<'createSession'> = { agent, context, id };
    return this.#http.retrying({ method: 'POST', path: ['sessions'], body, signal });
  }

  get(id: string, { signal }: RequestOptions = {}): Promise<Session> {
    return this.#http.retrying({ path: ['sessions', id], signal });
  }

  /** The most recently used first. */
  list(options: PageOptions & { agent?: string | undefined } = {}): Promise<Page<Session>> {
    const query = { agent: options.agent, ...pageQuery(options) };
    return this.#http.retrying({ path: ['sessions'], query, signal: options.signal });
  }

  /** Oldest first. `limit` counts runs. */
  messages(id: string, options: PageOptions = {}): Promise<Page<SessionMessage>> {
    const path = ['sessions', id, 'messages'];
    return this.#http.retrying({ path, query: pageQuery(options), signal: options.signal });
  }

  /** Starts the session's next run, and resolves once it is stored. */
  async send(id: string, options: MessageOptions): Promise<Started> {
    const body: BodyOf<'sendMessage'> = {
      input: inputOf(options, 'message'),
      on_busy: options.onBusy,
    };
    return start(this.#http, ['sessions', id, 'messages'], body, options);
  }

  /** Starts the session's next run, and gives its stream, which is not yet connected. */
  async stream(id: string, options: MessageOptions): Promise<ExecutionStream> {
    const { executionId } = await this.send(id, options);
    return new ExecutionStream(this.#dialer, executionId, { signal: options.signal });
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

/** Short-lived credentials, which a backend mints for browsers. */
export class Tokens {
  readonly #http: Http;

  /** @internal */
  constructor(http: Http) {
    this.#http = http;
  }

  /** For one run, or for one session with all its runs. */
  create({ executionId, sessionId, scopes, expiresIn, signal }: TokenOptions): Promise<Token> {
    const subject = { run_id: executionId, session_id: sessionId };
    const body: BodyOf<'createToken'> = { ...subject, scopes, expires_in: expiresIn };
    return this.#http.retrying({ method: 'POST', path: ['tokens'], body, signal });
  }
}

const dialers = new WeakMap<Runstream, Dialer>();

/** A client of one server. It holds a connection only while a stream is being read. */
export class Runstream {
  readonly agents: Agents;
  readonly executions: Executions;
  readonly sessions: Sessions;
  readonly tokens: Tokens;

  constructor(options: ClientOptions) {
    const http = new Http(options);
    const dialer = new Dialer(http, options.transport);
    dialers.set(this, dialer);
    this.agents = new Agents(dialer);
    this.executions = new Executions(http);
    this.sessions = new Sessions(dialer);
    this.tokens = new Tokens(http);
  }
}

/** The hooks read whole batches and report every failure, which the public API does not offer. */
export function dialerOf(client: Runstream): Dialer {
  const dialer = dialers.get(client);
  if (!dialer) throw invalid('The client must be a `Runstream` from this copy of the package.');
  return dialer;
}
