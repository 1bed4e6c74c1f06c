// The server has no stream for a list of sessions, so the hooks of one client tell each other.

import type { Runstream } from '../client.js';

const targets = new WeakMap<Runstream, EventTarget>();

function targetOf(client: Runstream): EventTarget {
  const target = targets.get(client) ?? new EventTarget();
  targets.set(client, target);
  return target;
}

/** Says that a session has been made, used, changed or deleted. */
export function announceChange(client: Runstream): void {
  targetOf(client).dispatchEvent(new Event('change'));
}

export function onChange(client: Runstream, listener: () => void, signal: AbortSignal): void {
  targetOf(client).addEventListener('change', listener, { signal });
}
