import { innermost, pendingCall } from './calls.js';
import { asError, invalid, RunstreamError } from './error.js';
import {
  type AnswerOptions,
  type ApproveOptions,
  type DenyOptions,
  Executions,
  type ReadOptions,
} from './executions.js';
import type { Dialer } from './link/dialer.js';
import { type Connection, isSameConnection, Link } from './link/link.js';
import { RunSource } from './link/sources.js';
import { type StreamEvents, translate } from './listeners.js';
import { type DeepPartial, partialOutput, type PartialOutputOptions } from './partial/output.js';
import { voidsProvisional } from './transcript/provisional.js';
import { emptyTranscript, reduceTranscript } from './transcript/reduce.js';
import { childOf, deferred, onAbort } from './waiting.js';
import type { Execution, Input, RunEvent } from './wire.js';

export type Listener<Name extends keyof StreamEvents> = (payload: StreamEvents[Name]) => unknown;

/** A replay announces requests that were decided long ago, so a late decision is no fault. */
async function wasTaken(decision: Promise<unknown>): Promise<boolean> {
  try {
    await decision;
    return true;
  } catch (error) {
    const code = error instanceof RunstreamError && error.code;
    if (code === 'not_pending' || code === 'run_closed') return false;
    throw error;
  }
}

/** One run's events, each once and in order, through any number of broken connections. */
export class ExecutionStream implements AsyncIterable<RunEvent> {
  readonly executionId: string;
  readonly #dialer: Dialer;
  readonly #executions: Executions;
  readonly #deltas: boolean;
  readonly #signal: AbortSignal | undefined;
  readonly #closer = new AbortController();
  readonly #detached = new RunstreamError({
    code: 'detached',
    message: 'The stream was closed. The run itself goes on.',
  });
  /** Each list is replaced, never changed, so a listener may add and remove others. */
  readonly #listeners = new Map<
    string,
    readonly { call: (payload: never) => unknown; once: boolean }[]
  >();
  readonly #announced = new Set<string>();
  readonly #attached = deferred();
  readonly #outcome = deferred<Execution>();
  #connection: Connection | undefined;
  /** Listeners and loops read at their own pace, so that neither can make the other miss events. */
  #fired: number;
  #iterated: number;
  /** The text of the response that is being written. */
  #provisionalText = '';
  #isPumping = false;
  #finishing: Promise<void> | undefined;
  #isSettled = false;
  #isLooping = false;

  /** @internal */
  constructor(dialer: Dialer, executionId: string, options: ReadOptions) {
    const { after = 0, deltas = true, signal } = options;
    if (!Number.isSafeInteger(after) || after < 0)
      throw invalid("`after` must be an event's `seq`.");
    this.executionId = executionId;
    this.#dialer = dialer;
    this.#executions = new Executions(dialer.http);
    this.#deltas = deltas;
    this.#fired = this.#iterated = after;
    this.#signal = signal;
    onAbort(this.#closer.signal, () => {
      this.#reject(this.#closer.signal.reason);
      this.#isSettled = true;
    });
  }

  /** The `seq` of the latest event that was delivered: the `after` for going on elsewhere. */
  get lastSeq(): number {
    return this.#fired;
  }

  /** A listener that throws is reported as an uncaught error, and disturbs no other. */
  on<Name extends keyof StreamEvents>(name: Name, listener: Listener<Name>): this {
    return this.#listen(name, listener, false);
  }

  once<Name extends keyof StreamEvents>(name: Name, listener: Listener<Name>): this {
    return this.#listen(name, listener, true);
  }

  off<Name extends keyof StreamEvents>(name: Name, listener: Listener<Name>): this {
    this.#listeners.set(
      name,
      this.#listeners.get(name)?.filter(({ call }) => call !== listener) ?? [],
    );
    return this;
  }

  /** Starts the listeners. Resolves once attached, and rejects if the server refuses. */
  connect(): Promise<void> {
    if (!this.#isPumping && !this.#isSettled) void this.#pump();
    return this.#attached.promise;
  }

  /** Connects if need be, and waits through pauses for the end. Rejects if the run fails. */
  wait(): Promise<Execution> {
    void this.connect();
    return this.#outcome.promise;
  }

  /** Detaches for good. The run goes on, and no listener fires again. */
  close(): void {
    this.#closer.abort(this.#detached);
  }

  /**
   * The log itself, up to `run_completed` whatever its status. It is read no faster than the loop
   * runs. Leaving the loop lets go of its connection, and a later loop goes on from there.
   */
  async *[Symbol.asyncIterator](): AsyncGenerator<RunEvent, void, undefined> {
    if (this.#isLooping) throw invalid('A stream can have one `for await` loop at a time.');
    this.#isLooping = true;
    try {
      for await (const events of this.#read(this.#iterated)) {
        for (const event of events) {
          this.#deliver(event);
          this.#closer.signal.throwIfAborted();
          this.#iterated = event.seq;
          yield event;
        }
      }
    } catch (error) {
      if (error !== this.#detached) throw error;
    } finally {
      this.#isLooping = false;
    }
  }

  /**
   * The run's JSON answer each time that it grows, and `undefined` when it is taken back. The last
   * value is the whole answer, and a run that fails throws. It reads the log from its start,
   * whatever the stream's cursor, and listeners fire meanwhile.
   */
  async *partialOutput<T = unknown>(
    options?: PartialOutputOptions,
  ): AsyncGenerator<DeepPartial<T> | undefined, void, undefined> {
    let transcript = emptyTranscript;
    let shown: DeepPartial<T> | undefined;
    try {
      for await (const events of this.#read(0)) {
        for (const event of events) this.#deliver(event);
        transcript = reduceTranscript(transcript, events);
        const value = partialOutput<T>(transcript, options);
        if (value !== shown) yield (shown = value);
      }
      await this.#outcome.promise;
    } catch (error) {
      if (error !== this.#detached) throw error;
    }
  }

  cancel(): Promise<Execution> {
    return this.#executions.cancel(this.executionId);
  }

  steer(message: Input): Promise<Execution> {
    return this.#executions.steer(this.executionId, message);
  }

  /** Like `deny` and `answer`, it gives `false` if the call no longer waits or the run has ended. */
  approve(callId: string, options?: ApproveOptions): Promise<boolean> {
    return wasTaken(this.#executions.approve(this.executionId, callId, options));
  }

  deny(callId: string, options?: DenyOptions): Promise<boolean> {
    return wasTaken(this.#executions.deny(this.executionId, callId, options));
  }

  answer(callId: string, output: unknown, options?: AnswerOptions): Promise<boolean> {
    return wasTaken(this.#executions.answer(this.executionId, callId, output, options));
  }

  async #pump(): Promise<void> {
    this.#isPumping = true;
    try {
      for await (const events of this.#read(this.#fired)) {
        for (const event of events) this.#deliver(event);
      }
    } catch {
      // `#read` has told the listeners, and whoever waits.
    }
  }

  /** Batches of events, and then the ending, which is settled before this returns or throws. */
  async *#read(after: number): AsyncGenerator<RunEvent[], void, undefined> {
    const release = onAbort(this.#signal, () => this.#closer.abort(this.#signal?.reason));
    const reading = childOf(this.#closer.signal);
    const cursor = { id: this.executionId, after, deltas: this.#deltas };
    const source = new RunSource(this.#dialer.http, cursor);
    try {
      yield* new Link(this.#dialer, source, (now) => this.#report(now)).batches(reading.signal);
      await (this.#finishing ??= this.#finish());
    } catch (error) {
      this.#fail(error);
      throw error;
    } finally {
      reading.abort();
      release();
    }
  }

  #deliver(event: RunEvent): void {
    if (event.seq <= this.#fired || this.#closer.signal.aborted) return;
    this.#fired = event.seq;
    this.#emit('event', event);
    for (const [name, payload] of Object.entries(translate(event))) {
      this.#emit(name, Object.assign(payload, { event }));
    }
    this.#trackText(event);
    // A reader that began after a request learns of it from the pause.
    const inner = innermost(event);
    const requests = event.type === 'run_paused' ? event.pending : [];
    for (const request of inner.type === 'input_requested' ? [inner] : requests) {
      if (this.#announced.has(request.call_id)) continue;
      this.#announced.add(request.call_id);
      this.#emit('paused', { reason: request.reason, data: pendingCall(request) });
    }
  }

  #trackText(event: RunEvent): void {
    const text = this.#provisionalText;
    if (event.type === 'text_delta') this.#provisionalText += event.text;
    if (event.type === 'assistant_message' || voidsProvisional(event)) this.#provisionalText = '';
    if (text && voidsProvisional(event)) this.#emit('textDiscarded', { text });
  }

  #report(now: Connection): void {
    const before = this.#connection;
    this.#connection = now;
    if (now.connected) this.#attached.resolve(undefined);
    if (!isSameConnection(before, now)) this.#emit('connectionChange', now);
  }

  async #finish(): Promise<void> {
    const request = { path: ['runs', this.executionId], signal: this.#closer.signal };
    const execution = await this.#dialer.http.insisting<Execution>(request);
    if (execution.error && execution.status === 'failed') {
      this.#fail(new RunstreamError(execution.error, { execution }));
    } else {
      this.#outcome.resolve(execution);
      this.#emit('complete', { execution });
      this.#isSettled = true;
    }
  }

  #fail(thrown: unknown): void {
    const { message } = asError(thrown);
    const error =
      thrown instanceof RunstreamError
        ? thrown
        : new RunstreamError({ code: 'bad_response', message }, { cause: thrown });
    this.#reject(error);
    this.#emit('error', { error });
    this.#isSettled = true;
  }

  #reject(reason: unknown): void {
    this.#attached.reject(reason);
    this.#outcome.reject(reason);
  }

  #listen(name: string, call: (payload: never) => unknown, once: boolean): this {
    this.#listeners.set(name, [...(this.#listeners.get(name) ?? []), { call, once }]);
    return this;
  }

  #emit(name: string, payload: unknown): void {
    for (const listener of this.#listeners.get(name) ?? []) {
      if (this.#isSettled) return;
      if (listener.once) {
        this.#listeners.set(name, this.#listeners.get(name)?.filter((it) => it !== listener) ?? []);
      }
      try {
        listener.call(payload as never);
      } catch (error) {
        queueMicrotask(() => {
          throw error;
        });
      }
    }
  }
}
