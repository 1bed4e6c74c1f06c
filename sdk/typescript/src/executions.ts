import type { Http, RequestOptions } from './http.js';
import { randomId } from './ids.js';
import { start, type Started, type StartOptions } from './start.js';
import type {
  BodyOf,
  CallDecision,
  EventPage,
  Execution,
  ExecutionStatus,
  Input,
  Page,
  StepRequest,
} from './wire.js';

export interface PageOptions extends RequestOptions {
  /** 50 by default, and 200 at most. */
  limit?: number | undefined;
  /** The `next_cursor` of the page before. */
  cursor?: string | null | undefined;
}

/** What both runs and sessions can be listed by. */
export interface ListOptions extends PageOptions {
  agent?: string | undefined;
  /** Only this user's. A user's token lists no other's. */
  user?: string | undefined;
  /** Only those whose messages hold all of these words. */
  q?: string | undefined;
  /** Only those that have, or have not, a call that waits for a decision. */
  pending?: boolean | undefined;
  /** From this time on: when a run was asked for, or when a session was last used. */
  since?: Date | string | undefined;
  /** Before this time. */
  until?: Date | string | undefined;
}

export interface ExecutionQuery extends ListOptions {
  sessionId?: string | undefined;
  status?: ExecutionStatus | undefined;
}

/** Where to read a run's log from. */
export interface ReadOptions extends RequestOptions {
  /** Only events after this `seq`. */
  after?: number | undefined;
  /** `false` catches up quickly, leaving out the deltas that a later event has already replaced. */
  deltas?: boolean | undefined;
}

export interface SteerOptions extends RequestOptions {
  /** A message that repeats a key is not sent again. One is made up by default. */
  idempotencyKey?: string | undefined;
}

export interface ApproveOptions extends RequestOptions {
  /** In place of the model's arguments. */
  args?: unknown;
  /** Also approve the later calls that the request's `rule` covers. */
  always?: boolean | undefined;
}

export interface DenyOptions extends RequestOptions {
  /** What the model is told. */
  reason?: string | undefined;
}

export interface AnswerOptions extends RequestOptions {
  /** The client's tool failed, and the output says why. */
  isError?: boolean | undefined;
}

export function pageQuery({ limit, cursor }: PageOptions) {
  return { limit, cursor: cursor ?? undefined };
}

export function timeOf(given: Date | string | undefined): string | undefined {
  return given instanceof Date ? given.toISOString() : given;
}

export function listQuery({ agent, user, q, pending, since, until, ...page }: ListOptions) {
  const times = { since: timeOf(since), until: timeOf(until) };
  return { agent, user, q, pending, ...times, ...pageQuery(page) };
}

/** Runs, by their ids. A command resolves once it is stored, and its effect shows in the events. */
export class Executions {
  readonly #http: Http;

  /** @internal */
  constructor(http: Http) {
    this.#http = http;
  }

  get(id: string, { signal }: RequestOptions = {}): Promise<Execution> {
    return this.#http.retrying({ path: ['runs', id], signal });
  }

  /** Newest first. */
  list(options: ExecutionQuery = {}): Promise<Page<Execution>> {
    const { sessionId, status, signal } = options;
    const query = { session_id: sessionId, status, ...listQuery(options) };
    return this.#http.retrying({ path: ['runs'], query, signal });
  }

  /** One page of the log, of 1,000 events unless `limit` says otherwise. */
  events(id: string, options: ReadOptions & { limit?: number } = {}): Promise<EventPage> {
    const { after, deltas, limit, signal } = options;
    const query = { after, deltas, limit };
    return this.#http.retrying({ path: ['runs', id, 'events'], query, signal });
  }

  /**
   * What the model was given in the attempt whose `step_started` has this `seq`, which is also the
   * `id` of its item in a transcript. For a sub-agent's step, name its task. It needs a key.
   */
  stepRequest(
    id: string,
    seq: number | string,
    { delegationId, signal }: RequestOptions & { delegationId?: string | undefined } = {},
  ): Promise<StepRequest> {
    const path = ['runs', id, 'steps', String(seq), 'request'];
    return this.#http.retrying({ path, query: { delegation_id: delegationId }, signal });
  }

  /** Stops the run, its tools and its sub-agents. It does nothing to a run that has ended. */
  cancel(id: string, { signal }: RequestOptions = {}): Promise<Execution> {
    return this.#http.retrying({ method: 'POST', path: ['runs', id, 'cancel'], signal });
  }

  /**
   * Cancels and erases the run. In a session, the turns that continue it go too. For a run that a
   * fork shares, `sessionId` says which session loses it.
   */
  delete(id: string, options: RequestOptions & { sessionId?: string } = {}): Promise<void> {
    const { sessionId, signal } = options;
    const query = { session_id: sessionId };
    return this.#http.once({ method: 'DELETE', path: ['runs', id], query, signal });
  }

  /** Starts another run with the same input. In a session it is a new branch, and the head. */
  regenerate(id: string, options: Omit<StartOptions, 'context'> = {}): Promise<Started> {
    return start(this.#http, ['runs', id, 'regenerate'], {}, options);
  }

  /** Gives a live run a message, which it takes up at its next step. */
  steer(id: string, message: Input, options: SteerOptions = {}): Promise<Execution> {
    const { idempotencyKey = randomId(), signal } = options;
    const body: BodyOf<'steerRun'> = { input: message };
    return this.#http.retrying({
      method: 'POST',
      path: ['runs', id, 'messages'],
      headers: { 'idempotency-key': idempotencyKey },
      body,
      signal,
    });
  }

  /**
   * Takes back a waiting message: steering by its `steering_id`, or with none the queued run itself.
   * Steering that the run has taken up is `not_waiting`. A run whose turn has come is cancelled.
   */
  withdraw(
    id: string,
    steeringId?: number | null,
    options: RequestOptions = {},
  ): Promise<Execution> {
    if (typeof steeringId !== 'number') return this.cancel(id, options);
    const path = ['runs', id, 'messages', String(steeringId)];
    return this.#http.once({ method: 'DELETE', path, signal: options.signal });
  }

  approve(id: string, callId: string, options: ApproveOptions = {}): Promise<Execution> {
    const { args, always } = options;
    return this.decide(
      id,
      [{ call_id: callId, action: 'approve', arguments: args, always }],
      options,
    );
  }

  deny(id: string, callId: string, options: DenyOptions = {}): Promise<Execution> {
    return this.decide(id, [{ call_id: callId, action: 'deny', reason: options.reason }], options);
  }

  /** Answers a question, or gives the result of a client's tool. */
  answer(
    id: string,
    callId: string,
    output: unknown,
    options: AnswerOptions = {},
  ): Promise<Execution> {
    const answer = { output: output ?? null, is_error: options.isError };
    return this.decide(id, [{ call_id: callId, action: 'answer', ...answer }], options);
  }

  /**
   * Decides several calls at once. The first decision on a call wins; a later one is `not_pending`,
   * or `run_closed` once the run has ended.
   */
  decide(
    id: string,
    decisions: CallDecision[],
    { signal }: RequestOptions = {},
  ): Promise<Execution> {
    const body: BodyOf<'resumeRun'> = { decisions };
    return this.#http.once({ method: 'POST', path: ['runs', id, 'resume'], body, signal });
  }
}
