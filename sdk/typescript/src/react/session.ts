import { useMemo, useSyncExternalStore } from 'react';

import type { PendingCall } from '../calls.js';
import { dialerOf, type Runstream } from '../client.js';
import { RunstreamError } from '../error.js';
import type { AnswerOptions, ApproveOptions, DenyOptions } from '../executions.js';
import type { Connection } from '../link/link.js';
import { Branch } from '../session/branch.js';
import { isSteering, type Place } from '../session/tree.js';
import type { MessageOptions, RegenerateOptions, SessionChanges } from '../sessions.js';
import type { Started } from '../start.js';
import { type Attached, messageOf, promptOf } from '../transcript/content.js';
import { isSame } from '../transcript/items.js';
import type { Transcript } from '../transcript/types.js';
import { promptIn } from '../transcript/views.js';
import type { Execution, FileInfo, Input, OnBusy, Session, WaitingMessage } from '../wire.js';
import { announceChange } from './changes.js';
import { Store } from './store.js';

/** One run of a session. It keeps its identity until something in it changes. */
export interface Turn {
  executionId: string;
  transcript: Transcript;
  /** The message, until the run begins and its transcript has it. From elsewhere, only its text. */
  queuedMessage: Input | undefined;
  /** What waits for this run: its own message while it is queued, and steering. */
  waiting: readonly WaitingMessage[];
  /** The ids of the runs with the same parent, oldest first, this one among them. */
  siblings: readonly string[];
}

export interface SendOptions extends Omit<MessageOptions, 'message' | 'files'> {
  /** Up to 20: uploads, their ids, or `File`s to upload first, such as an `<input>`'s `files`. */
  files?: Iterable<string | Pick<FileInfo, 'id'> | File> | null | undefined;
}

export interface EditOptions extends Omit<SendOptions, 'parent'> {
  /** What a new text keeps of the old message's attachments. Without this or `files`, all of them. */
  keep?: Attached | undefined;
}

interface Commands {
  /** Starts the next run. */
  send: (message: Input, options?: SendOptions) => Promise<Execution>;
  /** Starts a branch on which this turn has another message. */
  edit: (executionId: string, message: Input, options?: EditOptions) => Promise<Execution>;
  /** Starts a branch on which this turn has another answer. */
  regenerate: (executionId: string, options?: RegenerateOptions) => Promise<Execution>;
  /** Shows the newest branch that goes through this run, such as one of a turn's `siblings`. */
  switchTo: (executionId: string) => Promise<Session>;
  /** Makes a new session that continues from this turn, or from the head. A session's token cannot. */
  fork: (executionId?: string, options?: { title?: string | undefined }) => Promise<Session>;
  rename: (title: string) => Promise<Session>;
  /** Deletes the session, with its runs. A session's token cannot. */
  remove: () => Promise<void>;
  /** Takes back one of `waiting`. */
  withdraw: (message: WaitingMessage) => Promise<Execution>;
  /** Cancels the run whose turn it is, through a brief outage too, and never a later one. */
  stop: () => Promise<Execution | null>;
  approve: (callId: string, options?: ApproveOptions) => Promise<Execution>;
  deny: (callId: string, options?: DenyOptions) => Promise<Execution>;
  answer: (callId: string, output: unknown, options?: AnswerOptions) => Promise<Execution>;
  /** Adds the 20 runs before the first of `turns`. */
  loadOlder: () => Promise<void>;
}

export interface SessionView extends Commands {
  /** Its title, head and agent, once they are known. */
  session: Session | undefined;
  /** The branch that ends at the head, oldest first, beginning with the latest 20. */
  turns: readonly Turn[];
  /** The queued and steering messages on every branch, in the order in which they will be taken. */
  waiting: readonly WaitingMessage[];
  /** The calls that wait for a decision, also if their run is on another branch. */
  pending: readonly PendingCall[];
  /** The turns are not known yet. */
  loading: boolean;
  /** A run is unfinished, or a message is on its way. */
  busy: boolean;
  /** A message is on its way, and the server has not yet acknowledged it. */
  sending: boolean;
  /** The unfinished run whose turn it is, on whichever branch. `stop` cancels this one. */
  activeId: string | undefined;
  hasOlder: boolean;
  /** Absent before the first attempt, and after a refusal. */
  connection: Connection | undefined;
  /** Why the session cannot be read. A run's own failure is in its transcript. */
  error: Error | undefined;
}

const NONE: readonly never[] = [];

class SessionStore extends Store<SessionView> {
  readonly #client: Runstream;
  readonly #id: string;
  readonly #branch: Branch;
  /** What this page has sent, by run, until that run's transcript has it. */
  readonly #sent = new Map<string, Input>();
  #turns = new Map<string, Turn>();
  #sending = 0;
  /** What a list of sessions was last told of this one. */
  #listed: { session?: Session | null | undefined; waits: boolean } = { waits: false };

  constructor(client: Runstream, id: string) {
    super();
    this.#client = client;
    this.#id = id;
    this.#branch = new Branch(dialerOf(client), id, () => {
      this.#announce();
      this.changed();
    });
  }

  readonly #commands: Commands = {
    send: (message, options) => this.#send(message, options),
    edit: (id, message, options) => this.#edit(id, message, options),
    regenerate: async (id, options) => {
      const all = { ...options, onBusy: options?.onBusy ?? this.#onBusyBeside(id) };
      const request = () => this.#client.sessions.regenerate(this.#id, id, all);
      return this.#start(request, this.#promptOf(id)?.text);
    },
    switchTo: (id) => this.#update({ head: this.#branch.tree.leafUnder(id) }),
    fork: (from, options) =>
      this.#client.sessions
        .fork(this.#id, { ...options, from })
        .finally(() => announceChange(this.#client)),
    rename: (title) => this.#update({ title }),
    remove: () =>
      this.#client.sessions.delete(this.#id).finally(() => announceChange(this.#client)),
    withdraw: (message) => this.#client.executions.withdraw(message.run_id, message.steering_id),
    stop: () => this.#stop(),
    approve: async (id, ...rest) => this.#client.executions.approve(this.#runOf(id), id, ...rest),
    deny: async (id, ...rest) => this.#client.executions.deny(this.#runOf(id), id, ...rest),
    answer: async (id, ...rest) => this.#client.executions.answer(this.#runOf(id), id, ...rest),
    loadOlder: () => this.#branch.showOlder(),
  };

  protected start(signal: AbortSignal): void {
    if (this.#id) void this.#branch.follow(signal);
  }

  protected snapshot(): SessionView {
    const branch = this.#branch;
    const { session, waiting, shown, active } = branch;
    const turns = (shown ?? []).map((place) => this.#turnAt(place));
    this.#turns = new Map(turns.map((turn) => [turn.executionId, turn]));
    const followers = turns.map(({ executionId }) => branch.followerOf(executionId));
    const broken = followers.find(({ connection }) => connection?.connected === false);
    const error = branch.error ?? followers.find((follower) => follower.error)?.error;
    return {
      session,
      turns,
      waiting,
      pending: this.#pending(),
      loading: this.#id !== '' && !shown && !error,
      busy: this.#sending > 0 || (!branch.error && (active !== undefined || waiting.length > 0)),
      sending: this.#sending > 0,
      activeId: branch.error ? undefined : active,
      hasOlder: Boolean(shown?.[0]?.parent),
      connection: broken?.connection ?? branch.connection,
      error,
      ...this.#commands,
    };
  }

  #turnAt({ id, parent }: Place): Turn {
    const { transcript } = this.#branch.followerOf(id);
    const before = this.#turns.get(id);
    const waiting = this.#branch.waiting.filter(({ run_id }) => run_id === id);
    const siblings = this.#branch.tree.childrenOf(parent);
    if (transcript.lastSeq > 0) this.#sent.delete(id);
    // A message has ceased to wait a moment before its run's first event comes.
    const text = waiting.find((it) => !isSteering(it))?.text || before?.queuedMessage;
    const queuedMessage = transcript.lastSeq === 0 ? (this.#sent.get(id) ?? text) : undefined;
    const isUnchanged =
      before?.transcript === transcript &&
      before.queuedMessage === queuedMessage &&
      isSame(before.waiting, waiting) &&
      isSame(before.siblings, siblings);
    return isUnchanged ? before : { executionId: id, transcript, queuedMessage, waiting, siblings };
  }

  #announce(): void {
    const now = this.#branch.error ? null : this.#branch.session;
    const waits = this.#pending().length > 0;
    if (now !== this.#listed.session || waits !== this.#listed.waits) announceChange(this.#client);
    this.#listed = { session: now, waits };
  }

  #send(message: Input, options: SendOptions = {}, shown = message): Promise<Execution> {
    const request = async () => {
      const files = await this.#upload(options);
      return this.#client.sessions.send(this.#id, { ...options, message, files });
    };
    return this.#start(request, shown);
  }

  async #upload({ files, signal }: SendOptions): Promise<MessageOptions['files']> {
    const uploads = [];
    // An input's list is live, and its form may be reset meanwhile.
    for (const file of Array.from(files ?? [])) {
      if (!(file instanceof Blob)) {
        uploads.push(file);
        continue;
      }
      // With a key, an upload would otherwise be nobody's, and outlast the erasing of its user.
      const { user } = this.#branch.session ?? (await this.#client.sessions.get(this.#id));
      uploads.push(await this.#client.files.upload(file, { user: user ?? undefined, signal }));
    }
    return uploads;
  }

  async #edit(
    id: string,
    given: Input,
    { keep, ...options }: EditOptions = {},
  ): Promise<Execution> {
    const { tree } = this.#branch;
    const place = tree.place(id);
    if (!place) throw new RunstreamError({ code: 'run_not_found', message: `${id} is no turn.` });
    const wasQueued = !tree.run(id);
    const onBusy = options.onBusy ?? this.#onBusyBeside(id);
    const kept = keep ?? (options.files ? undefined : this.#promptOf(id));
    const message = kept && typeof given === 'string' ? messageOf(given, kept) : given;
    const all = { ...options, parent: place.parent, onBusy };
    const execution = await this.#send(message, all, given);
    // Otherwise the message that was replaced would still be answered.
    if (wasQueued) await this.#client.executions.withdraw(id);
    return execution;
  }

  #promptOf(id: string) {
    return promptIn(this.#branch.followerOf(id).transcript);
  }

  /** A sibling of this run takes the place of the active run, unless it continues that run. */
  #onBusyBeside(id: string): OnBusy {
    const { active, tree } = this.#branch;
    const earlier = tree.pathTo(id).places.slice(0, -1);
    return active && earlier.every((place) => place.id !== active) ? 'interrupt' : 'queue';
  }

  async #start(request: () => Promise<Started>, message?: Input): Promise<Execution> {
    this.#sending++;
    this.changed();
    try {
      const { execution } = await request();
      this.#showQueued(execution, message);
      return execution;
    } finally {
      this.#sending--;
      this.changed();
    }
  }

  /** Shows a new run without waiting for the stream, which may be between two connections. */
  #showQueued({ id, parent, status, last_seq }: Execution, message: Input | undefined): void {
    const { session, waiting, tree } = this.#branch;
    if (last_seq > 0 || !(status === 'queued' || status === 'running')) return;
    if (message && !this.#sent.has(id)) this.#sent.set(id, message);
    if (!session || session.head === id || tree.place(id)) return;
    const queued = { run_id: id, parent, text: textOf(message ?? '') };
    this.#branch.update({ ...session, head: id }, [...waiting, queued]);
  }

  async #update(changes: SessionChanges): Promise<Session> {
    const before = this.#branch.session;
    const session = await this.#client.sessions.update(this.#id, changes);
    // What the stream has said meanwhile may be newer than the answer.
    if (before && this.#branch.session === before) this.#branch.update(session);
    return session;
  }

  /** Only a cancel that names its run can be repeated: the session's could hit the next turn. */
  #stop(): Promise<Execution | null> {
    const { active } = this.#branch;
    return active ? this.#client.executions.cancel(active) : this.#client.sessions.cancel(this.#id);
  }

  #pending(): readonly PendingCall[] {
    const { active } = this.#branch;
    return active ? this.#branch.followerOf(active).transcript.pending : NONE;
  }

  #runOf(callId: string): string {
    const { active } = this.#branch;
    if (active && this.#pending().some((call) => call.callId === callId)) return active;
    throw new RunstreamError({ code: 'not_pending', message: `${callId} waits for no decision.` });
  }
}

function textOf(input: Input): string {
  return typeof input === 'string' ? input : input.map((it) => promptOf(it).text).join('\n');
}

/**
 * A conversation. All of it is read from the server, so a reload or a second tab shows the same.
 * With no id it reads nothing. `client` must stay the same object between renders.
 */
export function useSession(client: Runstream, sessionId: string | null | undefined): SessionView {
  const store = useMemo(() => new SessionStore(client, sessionId ?? ''), [client, sessionId]);
  return useSyncExternalStore(store.subscribe, store.getSnapshot, store.getSnapshot);
}
