// What the browser keeps. Where it refuses storage, a value lasts as long as the page.

import { useCallback, useEffect, useState } from 'react';

type Area = 'localStorage' | 'sessionStorage';

/** Servers that are mounted at different paths share an origin. */
export const PREFIX = `runstream ${location.pathname.replace(/\/$/, '')} `;

/** A text, which is empty when nothing is kept. Other tabs' changes to `localStorage` show in it. */
export function useStored(area: Area, name: string): [string, (value: string) => void] {
  const key = PREFIX + name;
  const [value, setValue] = useState(() => read(area, key));
  useEffect(() => {
    const changed = (event: StorageEvent) => {
      if (event.key === key || event.key === null) setValue(read(area, key));
    };
    addEventListener('storage', changed);
    return () => removeEventListener('storage', changed);
  }, [area, key]);
  const store = useCallback(
    (text: string) => {
      setValue(text);
      keep(area, name, text);
    },
    [area, name],
  );
  return [value, store];
}

/** Stores a text, or with an empty one erases it. No `useStored` of this tab hears of it. */
export function keep(area: Area, name: string, text: string): void {
  try {
    if (text) window[area].setItem(PREFIX + name, text);
    else window[area].removeItem(PREFIX + name);
  } catch {
    // The page's own state still has it.
  }
}

export function recall(area: Area, name: string): string {
  return read(area, PREFIX + name);
}

/** Erases all that this tab keeps beside its key, unless it was kept during this very sign-in. */
export function claimTab(signIn: string): void {
  const marker = `${PREFIX}sign-in`;
  if (read('sessionStorage', marker) === signIn) return;
  try {
    for (const key of Object.keys(sessionStorage)) {
      if (key.startsWith(PREFIX) && key !== `${PREFIX}key`) sessionStorage.removeItem(key);
    }
    if (signIn) sessionStorage.setItem(marker, signIn);
  } catch {
    // Then nothing was kept.
  }
}

function read(area: Area, key: string): string {
  try {
    return window[area].getItem(key) ?? '';
  } catch {
    return '';
  }
}
