import type { RunEvent } from '../wire.js';

/**
 * Whether the event takes back all that is provisional and that no later event has replaced: the
 * deltas of an unfinished response and the live output of unfinished calls, at every depth.
 */
export function voidsProvisional({ type }: RunEvent): boolean {
  return type === 'step_discarded' || type === 'run_resumed';
}
