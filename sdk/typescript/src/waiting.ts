// Waits that end when a signal aborts, and leave no timer or listener behind.

/** Calls `react` when the signal aborts, at once if it has. Gives the way to stop listening. */
export function onAbort(signal: AbortSignal | undefined, react: () => void): () => void {
  if (signal?.aborted) react();
  else signal?.addEventListener('abort', react, { once: true });
  return () => signal?.removeEventListener('abort', react);
}

/** A controller that also aborts with `parent`. Aborting it lets go of the parent. */
export function childOf(parent: AbortSignal | undefined): AbortController {
  const child = new AbortController();
  const release = onAbort(parent, () => child.abort(parent?.reason));
  onAbort(child.signal, release);
  return child;
}

/** Rejects with the signal's reason as soon as it aborts. The work itself is not stopped. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const release = onAbort(signal, () => reject(signal?.reason as Error));
    work.then(resolve, reject).finally(release);
  });
}

export async function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    await unlessAborted(new Promise((resolve) => (timer = setTimeout(resolve, ms))), signal);
  } finally {
    clearTimeout(timer);
  }
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve: (value: T) => void;
  reject: (reason: unknown) => void;
}

/** A promise to settle later. Its rejection is no fault if nobody waits for it. */
export function deferred<T = undefined>(): Deferred<T> {
  const made = {} as Deferred<T>;
  made.promise = new Promise((resolve, reject) => Object.assign(made, { resolve, reject }));
  made.promise.catch(() => undefined);
  return made;
}
