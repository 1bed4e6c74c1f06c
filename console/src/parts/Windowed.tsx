import { Fragment, type ReactNode, useContext, useRef, useState } from 'react';

import { counted } from '../format.js';
import { Following, Visits } from './Scroller.js';

/** The most that is ever drawn, in pages. */
const MOST_PAGES = 3;

interface Props<T> {
  items: readonly T[];
  /** How many are drawn at first, and how many more for each click. */
  page: number;
  noun: string;
  /** Begin at the first item instead of following the last. */
  fromStart?: boolean;
  children: (item: T, index: number) => ReactNode;
}

/** Draws a bounded part of a list that only grows, so that its length does not slow the page. */
export function Windowed<T>({ items, page, noun, fromStart, children }: Props<T>) {
  const { start, end, earlier, later } = useWindow(items.length, page, noun, fromStart);
  return (
    <>
      {earlier}
      {items.slice(start, end).map((item, index) => (
        <Fragment key={start + index}>{children(item, start + index)}</Fragment>
      ))}
      {later}
    </>
  );
}

/** The range of such a list to draw, and the buttons that go before and after it. */
export function useWindow(length: number, page: number, noun: string, fromStart = false) {
  const following = useContext(Following);
  const visits = useContext(Visits);
  const [chosen, setChosen] = useState<{ start: number; visits: number }>();
  const latest = Math.max(0, length - page);
  // While the user reads further up, nothing is taken from under them.
  const held = useRef({ start: latest, visits });
  if (following.current || held.current.visits !== visits) held.current = { start: latest, visits };

  const usual = fromStart ? 0 : held.current.start;
  const start = Math.min(chosen?.visits === visits ? chosen.start : usual, latest);
  const end = Math.min(length, start + MOST_PAGES * page);
  const move = (to: number, label: string) => (
    <button className="button quiet" onClick={() => setChosen({ start: Math.max(0, to), visits })}>
      {label}
    </button>
  );
  const goToEnd = () => {
    held.current.start = latest;
    setChosen(fromStart ? { start: latest, visits } : undefined);
  };
  const earlier = start > 0 && (
    <div className="more">
      {move(start - page, `Show earlier (${counted(start, noun)})`)}
      {start > page && move(0, 'Go to the start')}
    </div>
  );
  const later = end < length && (
    <div className="more">
      {move(start + page, `Show later (${counted(length - end, noun)})`)}
      <button className="button quiet" onClick={goToEnd}>
        Go to the end
      </button>
    </div>
  );
  return { start, end, earlier, later };
}
