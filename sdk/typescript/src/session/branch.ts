// Keeps the latest turns of the branch that ends at a session's head.
//
// The session's stream is followed from the active turn, and gives all that happens from then on.
// What came before is read only as far as it is shown: the list of runs for the shape of the tree,
// and the log of each turn without its deltas.

import { asError, RunstreamError } from '../error.js';
import type { Dialer } from '../link/dialer.js';
import { type Connection, Link } from '../link/link.js';
import { SessionSource } from '../link/sources.js';
import { Follower, hasEnded } from '../transcript/follower.js';
import type { Execution, Page, RunEvent, Session, SessionEvent, WaitingMessage } from '../wire.js';
import { hasHadTurn, type Place, Tree } from './tree.js';

const TURNS_AT_A_TIME = 20;
const RUNS_A_PAGE = 200;

/** How far back the list of the session's runs has been read. */
interface Listing {
  /** `undefined` before the first page, and `null` after the last. */
  cursor?: string | null;
  /** Every run that was made after this time is known. */
  since?: string | undefined;
}

export class Branch {
  readonly tree = new Tree();
  session: Session | undefined;
  waiting: readonly WaitingMessage[] = [];
  /** Oldest first, or `undefined` until they are known. */
  shown: readonly Place[] | undefined;
  connection: Connection | undefined;
  /** Why the server refused to give the session. */
  error: Error | undefined;

  readonly #dialer: Dialer;
  readonly #id: string;
  readonly #changed: () => void;
  readonly #source: SessionSource;
  readonly #followers = new Map<string, Follower>();
  /** The runs whose events the session's stream gives, and the latest of them. */
  readonly #streamed = new Set<string>();
  #latest: string | undefined;
  #listing: Listing = {};
  #wanted = TURNS_AT_A_TIME;
  #sizeWhenShown = 0;
  #isPolling = false;
  #signal = AbortSignal.abort();
  #filling: Promise<void> = Promise.resolve();

  constructor(dialer: Dialer, id: string, changed: () => void) {
    this.#dialer = dialer;
    this.#id = id;
    this.#changed = changed;
    const cursor = { id, after: 'current', deltas: false };
    this.#source = new SessionSource(cursor, (signal) => this.#poll(signal));
  }

  /** The run whose turn it is, on whichever branch. */
  get active(): string | undefined {
    const candidates = [this.#latest, this.session?.active_run_id, this.waiting[0]?.run_id];
    return candidates.find((id) => id && !this.#hasEnded(id)) ?? undefined;
  }

  followerOf(id: string): Follower {
    let follower = this.#followers.get(id);
    if (!follower) {
      follower = new Follower(this.#dialer, id, this.#changed);
      this.#followers.set(id, follower);
    }
    return follower;
  }

  /** May be called again after its signal has aborted, and then goes on from where it was. */
  async follow(signal: AbortSignal): Promise<void> {
    if (this.#source.hasEnded) return;
    this.#signal = signal;
    this.error = undefined;
    const link = new Link(this.#dialer, this.#source, (connection) => {
      this.connection = connection;
      this.#changed();
    });
    this.#refresh();
    try {
      for await (const frames of link.batches(signal)) this.#take(frames.map((it) => it.event));
      const message = 'The session has been deleted.';
      this.error = new RunstreamError({ code: 'session_not_found', message }, { status: 404 });
    } catch (error) {
      if (error === signal.reason) return;
      this.error = asError(error);
    }
    this.connection = undefined;
    this.#changed();
  }

  /** Takes the session as it stands, from its stream or from the answer to a command. */
  update(session: Session, waiting = this.waiting): void {
    this.#set(session, waiting);
    this.#refresh();
  }

  async showOlder(): Promise<void> {
    if (!this.shown?.[0]?.parent) return;
    this.#wanted = this.shown.length + TURNS_AT_A_TIME;
    await this.#fill();
  }

  #set(session: Session, waiting: readonly WaitingMessage[]): void {
    this.session = session;
    this.waiting = waiting;
    this.tree.setWaiting(waiting);
  }

  #take(events: SessionEvent[]): void {
    // Runs may have come and gone between the last poll and the start of the stream.
    if (this.#isPolling) this.#listing = {};
    this.#isPolling = false;
    const byRun = new Map<string, RunEvent[]>();
    let isReshaped = false;
    for (const event of events) {
      if (event.type === 'session_updated') {
        this.#set(event.session, event.waiting);
        isReshaped = true;
      } else if (event.type === 'turn_started') {
        this.tree.add(event.run);
        this.#streamed.add((this.#latest = event.run.id));
        isReshaped = true;
      } else if ('seq' in event) {
        const earlier = byRun.get(event.run_id);
        if (earlier) earlier.push(event);
        else byRun.set(event.run_id, [event]);
      }
    }
    for (const [id, ofRun] of byRun) this.followerOf(id).take(ofRun);
    if (isReshaped) this.#refresh();
  }

  #refresh(): void {
    this.#show();
    this.#fill().catch((error: unknown) => {
      this.error = asError(error);
      this.#changed();
    });
  }

  /** While the way to the head is not known, the branch that was shown stays. */
  #show(): void {
    if (!this.session) return;
    const { places, unknown } = this.tree.pathTo(this.session.head ?? null);
    const before = this.shown ?? [];
    // New turns push no older one off the page, but a switch to a long branch does not load it all.
    const tip = places.findLastIndex(({ id }) => id === before.at(-1)?.id);
    const grown = Math.min(places.length - 1 - tip, this.tree.size - this.#sizeWhenShown);
    if (tip >= 0) this.#wanted = Math.max(this.#wanted, before.length + grown);
    if (unknown === null || places.length >= this.#wanted) {
      this.shown = places.slice(-this.#wanted);
      this.#sizeWhenShown = this.tree.size;
    }

    const ids = (this.shown ?? []).map(({ id }) => id);
    for (const id of [...ids, this.active ?? []].flat()) {
      const run = this.tree.run(id);
      const isPast = run && hasEnded(run) && !this.#streamed.has(id);
      const polls = this.#isPolling;
      if (isPast || (run && polls)) void this.followerOf(id).follow(this.#signal, { polls });
    }
    this.#changed();
  }

  /** Reads what the shown turns and their siblings need. One read is under way at a time. */
  #fill(): Promise<void> {
    const signal = this.#signal;
    const filled = this.#filling.then(async () => {
      try {
        while (!signal.aborted && (await this.#readMore(signal))) this.#show();
        this.#show();
      } catch (error) {
        if (!signal.aborted) throw error;
      }
    });
    this.#filling = filled.catch(() => undefined);
    return filled;
  }

  /** Makes one request, or gives `false` if there is nothing to ask for. */
  async #readMore(signal: AbortSignal): Promise<boolean> {
    const { cursor, since } = this.#listing;
    if (!this.session || cursor === null) return false;
    const { places, unknown } = this.tree.pathTo(this.session.head ?? null);
    // The siblings of the first turn were made after its parent.
    const needed = places.slice(-this.#wanted - 1);
    const isWhole = needed.length > this.#wanted;
    const oldest = needed[0] && this.tree.run(needed[0].id)?.created_at;
    const isUnlisted = !since || (oldest !== undefined && oldest <= since);
    if (isUnlisted || (!isWhole && unknown === null)) {
      await this.#listMore(signal);
      return true;
    }
    // The stream is about to give the active run.
    if (isWhole || unknown === null || unknown === this.session.active_run_id) return false;
    const run = await this.#dialer.http.insisting<Execution>({ path: ['runs', unknown], signal });
    if (hasHadTurn(run)) this.tree.add(run);
    return hasHadTurn(run);
  }

  async #listMore(signal: AbortSignal): Promise<Execution[]> {
    const listing = this.#listing;
    const query = { session_id: this.#id, limit: RUNS_A_PAGE, cursor: listing.cursor ?? undefined };
    const request = { path: ['runs'], query, signal };
    const { data, next_cursor } = await this.#dialer.http.insisting<Page<Execution>>(request);
    for (const run of data.filter(hasHadTurn)) this.tree.add(run);
    listing.cursor = next_cursor;
    listing.since = data.at(-1)?.created_at ?? listing.since;
    return data;
  }

  /** For a network that lets no stream through. The text of a waiting message is then not known. */
  async #poll(signal: AbortSignal): Promise<void> {
    if (this.shown && typeof document !== 'undefined' && document.hidden) return;
    const request = { path: ['sessions', this.#id], signal };
    const session = await this.#dialer.http.once<Session>(request);
    const isSame = this.#isPolling && JSON.stringify(session) === JSON.stringify(this.session);
    if (isSame && this.waiting.length === 0) return;
    this.#isPolling = true;
    this.#latest = undefined;
    this.#listing = {};
    const queued = (await this.#listMore(signal)).filter((it) => !hasHadTurn(it) && !it.withdrawn);
    const waiting = queued.map(({ id, parent }) => ({ run_id: id, parent, text: '' }));
    this.update(session, waiting.reverse());
  }

  #hasEnded(id: string): boolean {
    const { transcript } = this.followerOf(id);
    const run = this.tree.run(id);
    // A turn that the stream is still giving is not over for the page.
    const isOnItsWay = id === this.#latest;
    return hasEnded(transcript) || (!isOnItsWay && run !== undefined && hasEnded(run));
  }
}
