// The part of a session's tree that is known, and the branch to show from it. It does no I/O.

import type { Execution, WaitingMessage } from '../wire.js';

/** A run's place in the tree. */
export interface Place {
  id: string;
  parent: string | null;
}

/** The known end of a branch, oldest first. */
export interface Path {
  places: Place[];
  /** The run before the first of them, or `null` if they reach the start. */
  unknown: string | null;
}

export class Tree {
  /** The runs whose turn has come. Their parents no longer change. */
  readonly #runs = new Map<string, Execution>();
  /** Their ids by parent, oldest first. */
  readonly #children = new Map<string | null, string[]>();
  /** The runs that wait for their turn, which may yet be withdrawn or get another parent. */
  #queued = new Map<string, Place>();

  /** How many runs are known. */
  get size(): number {
    return this.#runs.size + [...this.#queued.keys()].filter((id) => !this.#runs.has(id)).length;
  }

  run(id: string): Execution | undefined {
    return this.#runs.get(id);
  }

  add(run: Execution): void {
    const isNew = !this.#runs.has(run.id);
    this.#runs.set(run.id, run);
    if (!isNew) return;
    const parent = run.parent ?? null;
    const order = (id: string) => `${this.#runs.get(id)?.created_at ?? ''} ${id}`;
    const children = [...(this.#children.get(parent) ?? []), run.id];
    children.sort((ours, theirs) => (order(ours) < order(theirs) ? -1 : 1));
    this.#children.set(parent, children);
  }

  setWaiting(waiting: readonly WaitingMessage[]): void {
    const queued = waiting.filter((message) => !isSteering(message));
    this.#queued = new Map(
      queued.map(({ run_id: id, parent }) => [id, { id, parent: parent ?? null }]),
    );
  }

  place(id: string): Place | undefined {
    const run = this.#runs.get(id);
    return run ? { id, parent: run.parent ?? null } : this.#queued.get(id);
  }

  pathTo(head: string | null): Path {
    const places: Place[] = [];
    let next = head;
    for (let place; next !== null && (place = this.place(next)); next = place.parent) {
      places.push(place);
    }
    return { places: places.reverse(), unknown: next };
  }

  /** Oldest first. */
  childrenOf(parent: string | null): string[] {
    const queued = [...this.#queued.values()]
      .filter((place) => place.parent === parent && !this.#runs.has(place.id))
      .map(({ id }) => id);
    return [...(this.#children.get(parent) ?? []), ...queued];
  }

  /** The end of the branch that goes through this run and then takes the newest way each time. */
  leafUnder(id: string): string {
    let leaf = id;
    for (let child; (child = this.childrenOf(leaf).at(-1));) leaf = child;
    return leaf;
  }
}

export function isSteering({ steering_id }: WaitingMessage): boolean {
  return typeof steering_id === 'number';
}

/** Whether a run is on a branch for good, and not still waiting or withdrawn. */
export function hasHadTurn({ status, last_seq, withdrawn }: Execution): boolean {
  return !withdrawn && (status !== 'queued' || last_seq > 0);
}
