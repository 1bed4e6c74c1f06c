/** About one frame. A fast run is drawn at this rate, not once for each event. */
const REDRAW_MS = 16;

/** State for `useSyncExternalStore`, whose work goes on only while it has subscribers. */
export abstract class Store<Snapshot> {
  readonly #subscribers = new Set<() => void>();
  #work: AbortController | undefined;
  #isRedrawDue = false;
  #snapshot: Snapshot | undefined;

  readonly subscribe = (subscriber: () => void): (() => void) => {
    this.#subscribers.add(subscriber);
    if (!this.#work) this.start((this.#work = new AbortController()).signal);
    return () => {
      this.#subscribers.delete(subscriber);
      if (this.#subscribers.size > 0) return;
      this.#work?.abort();
      this.#work = undefined;
    };
  };

  readonly getSnapshot = (): Snapshot => (this.#snapshot ??= this.snapshot());

  protected readonly changed = (): void => {
    if (this.#isRedrawDue) return;
    this.#isRedrawDue = true;
    setTimeout(() => {
      this.#isRedrawDue = false;
      this.#snapshot = undefined;
      for (const subscriber of this.#subscribers) subscriber();
    }, REDRAW_MS);
  };

  /** May be called again after its signal has aborted, and then goes on from where it was. */
  protected abstract start(signal: AbortSignal): void;

  protected abstract snapshot(): Snapshot;
}
