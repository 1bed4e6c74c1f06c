// The time on the server, by which events are stamped. This machine's clock may be wrong.

import { useEffect, useState } from 'react';

/** A `Date` header gives whole seconds, and takes time to arrive. */
const TOLERANCE_MS = 2000;
const TICK_MS = 500;

let offsetMs = 0;

export function serverNow(): number {
  return Date.now() + offsetMs;
}

/** A `fetch` that learns the time from each response. */
export const fetchAndSetClock: typeof fetch = async (url, init) => {
  const response = await fetch(url, init);
  const ahead = Date.parse(response.headers.get('date') ?? '') + 500 - Date.now();
  if (Math.abs(ahead - offsetMs) > TOLERANCE_MS) offsetMs = ahead;
  return response;
};

/** The time now, which draws its component again twice a second while `ticks` holds. */
export function useClock(ticks: boolean): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    if (!ticks) return;
    const timer = setInterval(() => document.hidden || setTick((tick) => tick + 1), TICK_MS);
    return () => clearInterval(timer);
  }, [ticks]);
  return serverNow();
}
