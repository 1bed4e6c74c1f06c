import type { Transcript } from '@runstream/sdk';

import { STATUSES } from '../parts/Status.js';

/** Tells a screen reader how a run stands, without reading out each delta. */
export function Announcer({ transcript }: { transcript: Transcript | undefined }) {
  const status = transcript?.pending.length ? 'paused' : transcript?.status;
  return (
    <span className="spoken" aria-live="polite">
      {status && `Run: ${STATUSES[status].toLowerCase()}`}
    </span>
  );
}
