import { useMemo, useSyncExternalStore } from 'react';

import { dialerOf, type Runstream } from '../client.js';
import type { AnswerOptions, ApproveOptions, DenyOptions } from '../executions.js';
import type { Connection } from '../link/link.js';
import { Follower } from '../transcript/follower.js';
import type { Transcript } from '../transcript/types.js';
import type { Execution, Input } from '../wire.js';
import { Store } from './store.js';

interface Commands {
  cancel: () => Promise<Execution>;
  steer: (message: Input) => Promise<Execution>;
  approve: (callId: string, options?: ApproveOptions) => Promise<Execution>;
  deny: (callId: string, options?: DenyOptions) => Promise<Execution>;
  answer: (callId: string, output: unknown, options?: AnswerOptions) => Promise<Execution>;
}

export interface ExecutionView extends Commands {
  transcript: Transcript;
  /** Absent before the first attempt, and once the run has ended. */
  connection: Connection | undefined;
  /** Why the run cannot be read. A run's own failure is `transcript.error`. */
  error: Error | undefined;
}

class ExecutionStore extends Store<ExecutionView> {
  readonly #id: string;
  readonly #follower: Follower;
  readonly #commands: Commands;

  constructor(client: Runstream, id: string) {
    super();
    const { executions } = client;
    this.#id = id;
    this.#follower = new Follower(dialerOf(client), id, this.changed);
    this.#commands = {
      cancel: () => executions.cancel(id),
      steer: (message) => executions.steer(id, message),
      approve: (...call) => executions.approve(id, ...call),
      deny: (...call) => executions.deny(id, ...call),
      answer: (...call) => executions.answer(id, ...call),
    };
  }

  protected start(signal: AbortSignal): void {
    if (this.#id) void this.#follower.follow(signal);
  }

  protected snapshot(): ExecutionView {
    const { transcript, connection, error } = this.#follower;
    return { transcript, connection, error, ...this.#commands };
  }
}

/**
 * One run, live or ended, read from its log. With no id it reads nothing.
 * `client` must stay the same object between renders.
 */
export function useExecution(
  client: Runstream,
  executionId: string | null | undefined,
): ExecutionView {
  const store = useMemo(() => new ExecutionStore(client, executionId ?? ''), [client, executionId]);
  return useSyncExternalStore(store.subscribe, store.getSnapshot, store.getSnapshot);
}
