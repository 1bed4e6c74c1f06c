import { useMemo, useSyncExternalStore } from 'react';

import type { PendingCall } from '../calls.js';
import { dialerOf, type MessageOptions, type Runstream } from '../client.js';
import { asError, isTransient, RunstreamError } from '../error.js';
import type { AnswerOptions, ApproveOptions, DenyOptions } from '../executions.js';
import type { Connection } from '../link/link.js';
import type { Transcript } from '../transcript/types.js';
import { sleep } from '../waiting.js';
import type { Execution, Input, Page } from '../wire.js';
import { Follower, hasEnded } from './follower.js';
import { Store } from './store.js';

/** One run of a session. It keeps its identity until its transcript changes. */
export interface Turn {
  executionId: string;
  transcript: Transcript;
  /** What this page sent, to show until the run begins and its transcript has the message. */
  queuedMessage: Input | undefined;
}

interface Commands {
  /** Starts the next run. */
  send: (message: Input, options?: Omit<MessageOptions, 'message'>) => Promise<Execution>;
  /** Cancels the run whose turn it is, through a brief outage too, and never a later one. */
  stop: () => Promise<Execution | null>;
  approve: (callId: string, options?: ApproveOptions) => Promise<Execution>;
  deny: (callId: string, options?: DenyOptions) => Promise<Execution>;
  answer: (callId: string, output: unknown, options?: AnswerOptions) => Promise<Execution>;
  /** Adds the 20 runs before the first of `turns`. */
  loadOlder: () => Promise<void>;
}

export interface SessionView extends Commands {
  /** Oldest first, beginning with the latest 20. */
  turns: readonly Turn[];
  pending: readonly PendingCall[];
  /** The first list of runs has not come yet. */
  loading: boolean;
  /** A run is unfinished, or a message is on its way. */
  busy: boolean;
  hasOlder: boolean;
  /** A broken connection if there is one, else a live one. Absent while there is nothing to follow. */
  connection: Connection | undefined;
  /** Why the session cannot be read. A run's own failure is in its transcript. */
  error: Error | undefined;
}

const PAGE = 20;

interface Entry {
  execution: Execution;
  follower: Follower;
  sent?: Input;
  turn?: Turn;
}

class SessionStore extends Store<SessionView> {
  readonly #client: Runstream;
  readonly #id: string;
  readonly #entries = new Map<string, Entry>();
  /** The runs that lists have given, oldest first and with no gaps. */
  #listed: string[] = [];
  /** `undefined` until the first list has come. */
  #olderCursor: string | null | undefined;
  #sending = 0;
  #lost: Connection | undefined;
  #error: Error | undefined;

  constructor(client: Runstream, id: string) {
    super();
    this.#client = client;
    this.#id = id;
  }

  readonly #commands: Commands = {
    send: (message, options) => this.#send({ ...options, message }),
    stop: () => this.#stop(),
    approve: async (id, ...rest) => this.#client.executions.approve(this.#runOf(id), id, ...rest),
    deny: async (id, ...rest) => this.#client.executions.deny(this.#runOf(id), id, ...rest),
    answer: async (id, ...rest) => this.#client.executions.answer(this.#runOf(id), id, ...rest),
    loadOlder: () => this.#loadOlder(),
  };

  protected start(signal: AbortSignal): void {
    for (const { follower } of this.#entries.values()) void follower.follow(signal);
    if (this.#id) void this.#watch(signal);
  }

  #oldestFirst(): Entry[] {
    const ids = new Set([...this.#listed, ...this.#entries.keys()]);
    return [...ids].flatMap((id) => this.#entries.get(id) ?? []);
  }

  /** Only a cancel that names its run can be repeated: the session's could hit the next turn. */
  #stop(): Promise<Execution | null> {
    const current = this.#oldestFirst().find(isUnfinished);
    if (current) return this.#client.executions.cancel(current.execution.id);
    return this.#client.sessions.cancel(this.#id);
  }

  protected snapshot(): SessionView {
    const entries = this.#oldestFirst();
    const connections = entries.flatMap(({ follower }) => follower.connection ?? []);
    const unfinished = entries.filter(isUnfinished);
    return {
      turns: entries.map(turnOf),
      pending: unfinished.flatMap(({ follower }) => follower.transcript.pending),
      loading: this.#id !== '' && this.#olderCursor === undefined && !this.#error,
      busy: this.#sending > 0 || unfinished.length > 0,
      hasOlder: Boolean(this.#olderCursor),
      connection: this.#lost ?? connections.find(({ connected }) => !connected) ?? connections[0],
      error: this.#error ?? entries.find(({ follower }) => follower.error)?.follower.error,
      ...this.#commands,
    };
  }

  /** Finds the runs that other tabs and devices start. A hidden page does not ask. */
  async #watch(signal: AbortSignal): Promise<void> {
    const retryInMs = dialerOf(this.#client).http.timing.pollIntervalMs;
    for (this.#error = undefined; !signal.aborted && !this.#error;) {
      const isHidden = typeof document !== 'undefined' && document.hidden;
      const wasLost = this.#lost;
      try {
        if (!isHidden || this.#olderCursor === undefined) await this.#listNewer(signal);
        this.#lost = undefined;
      } catch (error) {
        if (error === signal.reason) return;
        if (isTransient(error)) this.#lost = { connected: false, error, retryInMs };
        else this.#error = asError(error);
      }
      if (this.#lost !== wasLost || this.#error) this.changed();
      await sleep(retryInMs, signal).catch(() => undefined);
    }
  }

  /** Reads back to the newest run that is known, so that a long absence leaves no gap. */
  async #listNewer(signal: AbortSignal): Promise<void> {
    const isFirst = this.#olderCursor === undefined;
    const newest = this.#listed.at(-1);
    const found: Execution[] = [];
    let cursor: string | null = null;
    do {
      const isGlance = !isFirst && cursor === null;
      const page: Page<Execution> = await this.#list(isGlance ? 1 : PAGE, cursor, signal);
      const known = page.data.findIndex(({ id }) => id === newest);
      found.push(...(known < 0 ? page.data : page.data.slice(0, known)));
      cursor = known < 0 ? page.next_cursor : null;
    } while (cursor && !isFirst);
    // A session that is not there has an empty list too.
    if (isFirst && found.length === 0) await this.#client.sessions.get(this.#id, { signal });
    signal.throwIfAborted();
    if (isFirst) this.#olderCursor = cursor;
    this.#listed = this.#listed.concat(found.map((run) => this.#add(run).execution.id).reverse());
    if (isFirst || found.length > 0) this.changed();
  }

  async #loadOlder(): Promise<void> {
    const cursor = this.#olderCursor;
    if (!cursor) return;
    const page = await this.#list(PAGE, cursor, undefined);
    if (cursor !== this.#olderCursor) return;
    this.#olderCursor = page.next_cursor;
    this.#listed = page.data
      .map((run) => this.#add(run).execution.id)
      .reverse()
      .concat(this.#listed);
    this.changed();
  }

  #list(limit: number, cursor: string | null, signal: AbortSignal | undefined) {
    const query = { session_id: this.#id, limit, cursor: cursor ?? undefined };
    return dialerOf(this.#client).http.once<Page<Execution>>({ path: ['runs'], query, signal });
  }

  async #send(options: MessageOptions): Promise<Execution> {
    this.#sending++;
    this.changed();
    try {
      const { execution } = await this.#client.sessions.send(this.#id, options);
      this.#add(execution).sent ??= options.message;
      return execution;
    } finally {
      this.#sending--;
      this.changed();
    }
  }

  #add(execution: Execution): Entry {
    let entry = this.#entries.get(execution.id);
    if (!entry) {
      const follower = new Follower(dialerOf(this.#client), execution.id, this.changed);
      this.#entries.set(execution.id, (entry = { execution, follower }));
      void follower.follow(this.signal);
    }
    return entry;
  }

  #runOf(callId: string): string {
    for (const [id, { follower }] of this.#entries) {
      if (follower.transcript.pending.some((call) => call.callId === callId)) return id;
    }
    throw new RunstreamError({ code: 'not_pending', message: `${callId} waits for no decision.` });
  }
}

function isUnfinished({ execution, follower }: Entry): boolean {
  return !hasEnded(execution) && !hasEnded(follower.transcript) && !follower.error;
}

function turnOf(entry: Entry): Turn {
  const { transcript } = entry.follower;
  const queuedMessage = transcript.lastSeq === 0 ? entry.sent : undefined;
  if (entry.turn?.transcript !== transcript || entry.turn.queuedMessage !== queuedMessage) {
    entry.turn = { executionId: entry.execution.id, transcript, queuedMessage };
  }
  return entry.turn;
}

/**
 * A conversation. All of it is read from the server, so a reload or a second tab shows the same.
 * With no id it reads nothing. `client` must stay the same object between renders.
 */
export function useSession(client: Runstream, sessionId: string | null | undefined): SessionView {
  const store = useMemo(() => new SessionStore(client, sessionId ?? ''), [client, sessionId]);
  return useSyncExternalStore(store.subscribe, store.getSnapshot, store.getSnapshot);
}
