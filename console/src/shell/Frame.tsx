// The part of a page that scrolls. Where it stood is kept in the entry of the browser's history, so
// Back, Forward and a reload return there, and a new visit begins at the top.

import { type ReactNode, useEffect, useLayoutEffect, useRef } from 'react';

/** Browsers limit how often an entry may be rewritten. */
const SAVE_MS = 400;

interface Kept {
  top: number;
  /** The address of the link that had the focus. */
  link?: string | null | undefined;
}

interface Props {
  label: string;
  className?: string;
  /** It scrolls only when this changes. By default it is the whole address. */
  place?: string;
  /** Its content has been loaded, so that there is something to scroll. */
  isReady: boolean;
  children: ReactNode;
}

export function Frame({
  label,
  className = 'full',
  place = location.hash,
  isReady,
  children,
}: Props) {
  const ref = useRef<HTMLDivElement>(null);
  const timer = useRef<number>(undefined);
  const { hash } = location;
  useLayoutEffect(() => {
    const frame = ref.current;
    if (!frame || !isReady) return;
    const { top, link } = (history.state as Kept | null) ?? { top: 0 };
    frame.scrollTop = top;
    if (!link || document.activeElement?.closest('form')) return;
    const links = [...frame.querySelectorAll('a')];
    links.find((it) => it.getAttribute('href') === link)?.focus({ preventScroll: true });
  }, [place, isReady]);
  useEffect(() => () => clearTimeout(timer.current), [hash]);

  const save = (target?: EventTarget) => {
    if (!ref.current || !isReady || location.hash !== hash) return;
    const link = (target as Element | undefined)?.closest('a')?.getAttribute('href');
    history.replaceState({ top: ref.current.scrollTop, link } satisfies Kept, '');
  };
  const scrolled = () => {
    clearTimeout(timer.current);
    timer.current = setTimeout(save, SAVE_MS);
  };
  return (
    <div
      ref={ref}
      className="frame"
      role="region"
      aria-label={label}
      tabIndex={0}
      onScroll={scrolled}
      onClickCapture={(event) => save(event.target)}
    >
      <div className={`column ${className}`}>{children}</div>
    </div>
  );
}
