import { invalid } from './error.js';
import { Executions, type ReadOptions } from './executions.js';
import { Files } from './files.js';
import { Http, type RequestOptions } from './http.js';
import { Dialer } from './link/dialer.js';
import type { ClientOptions } from './options.js';
import { Sessions } from './sessions.js';
import { type FileOptions, inputOf, start, type Started, type StartOptions } from './start.js';
import { ExecutionStream } from './stream.js';
import { UsageTotals, Users } from './users.js';
import type { Agent, BodyOf, Input, Message, Owner, Page, Scope, Token } from './wire.js';

export interface TaskOptions extends StartOptions, FileOptions {
  task: Input;
  /** Whose run it is. It has their secrets, and counts towards their quota. */
  user?: string | undefined;
  /** The conversation before this turn. */
  history?: Message[] | undefined;
}

type TokenSubject =
  | { executionId: string; sessionId?: never; user?: never; agents?: never }
  | { sessionId: string; executionId?: never; user?: never; agents?: never }
  | {
      user: string;
      /** Those that the user may chat with. It can be left out if the server has only one. */
      agents?: string[] | undefined;
      executionId?: never;
      sessionId?: never;
    };

export type TokenOptions = RequestOptions &
  TokenSubject & {
    /** `read`, `send` and `cancel` by default. */
    scopes?: Scope[] | undefined;
    /** In seconds: 900 by default, and a day at most. */
    expiresIn?: number | undefined;
  };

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
    const { history, user } = options;
    const body: BodyOf<'startRun'> = { ...inputOf(options, 'task'), history, user };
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

/** Short-lived credentials, which a backend mints for browsers. */
export class Tokens {
  readonly #http: Http;

  /** @internal */
  constructor(http: Http) {
    this.#http = http;
  }

  /** For one run, for one session with all its runs, or for all of one user's sessions. */
  create(options: TokenOptions): Promise<Token> {
    const { executionId, sessionId, user, agents, scopes, expiresIn, signal } = options;
    const subject = { run_id: executionId, session_id: sessionId, user, agents };
    const body: BodyOf<'createToken'> = { ...subject, scopes, expires_in: expiresIn };
    return this.#http.retrying({ method: 'POST', path: ['tokens'], body, signal });
  }
}

const dialers = new WeakMap<Runstream, Dialer>();

/** A client of one server. It holds a connection only while a stream is being read. */
export class Runstream {
  readonly agents: Agents;
  readonly executions: Executions;
  readonly files: Files;
  readonly sessions: Sessions;
  readonly tokens: Tokens;
  readonly usage: UsageTotals;
  readonly users: Users;

  constructor(options: ClientOptions) {
    const http = new Http(options);
    const dialer = new Dialer(http, options.transport);
    dialers.set(this, dialer);
    this.agents = new Agents(dialer);
    this.executions = new Executions(http);
    this.files = new Files(http);
    this.sessions = new Sessions(dialer);
    this.tokens = new Tokens(http);
    this.usage = new UsageTotals(http);
    this.users = new Users(http);
  }

  /** Whose the API key is. */
  owner({ signal }: RequestOptions = {}): Promise<Owner> {
    return dialerOf(this).http.retrying({ path: ['owner'], signal });
  }
}

/** The hooks read whole batches and report every failure, which the public API does not offer. */
export function dialerOf(client: Runstream): Dialer {
  const dialer = dialers.get(client);
  if (!dialer) throw invalid('The client must be a `Runstream` from this copy of the package.');
  return dialer;
}
