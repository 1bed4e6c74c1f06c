import { createContext, type ReactNode, useLayoutEffect, useRef, useState } from 'react';

import { Icon } from './Icon.js';

/** Whether the view keeps to its end as it grows. */
export const Following = createContext({ current: false });

/** A view that is this near to its end is at it. */
const SLACK_PX = 24;
/** Scrolling this soon after a touch, key or drag is taken to come from it. */
const GESTURE_MS = 500;

interface Props {
  label: string;
  className?: string;
  /** It goes back to its end whenever this changes. */
  rewind?: number;
  children: ReactNode;
}

/** Follows what is added, until the user scrolls up or opens something. */
export function Scroller({ label, className = '', rewind, children }: Props) {
  const frame = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  const seen = useRef({ top: 0, height: 0 });
  const gestureAt = useRef(-Infinity);
  const [isAway, setAway] = useState(false);
  const [visits, setVisits] = useState(0);

  useLayoutEffect(() => {
    const view = frame.current;
    if (!view?.firstElementChild) return;
    following.current = true;
    const observer = new ResizeObserver(() => {
      if (following.current) view.scrollTop = view.scrollHeight;
      seen.current = { top: view.scrollTop, height: view.scrollHeight };
      following.current = isAtEnd(view);
      setAway(!following.current);
    });
    observer.observe(view);
    observer.observe(view.firstElementChild);
    return () => observer.disconnect();
  }, [rewind, visits]);

  const scrolled = (view: HTMLElement) => {
    // Content that shrinks or slides moves the view too, and that is not the user's doing.
    const isSteady = view.scrollHeight === seen.current.height;
    const isByHand = isSteady || performance.now() - gestureAt.current < GESTURE_MS;
    const wentUp = isByHand && view.scrollTop < seen.current.top;
    if (isAtEnd(view)) following.current = true;
    else if (wentUp) following.current = false;
    seen.current.top = view.scrollTop;
    setAway(!following.current);
  };
  const gestured = () => (gestureAt.current = performance.now());
  const clicked = (target: EventTarget) => {
    if ((target as Element).closest('.summary, .more, .versions, .editable'))
      following.current = false;
  };
  return (
    <div className="scroller">
      <div
        ref={frame}
        className={isAway ? 'frame' : 'frame following'}
        role="region"
        aria-label={label}
        tabIndex={0}
        onScroll={(event) => scrolled(event.currentTarget)}
        onWheel={(event) => {
          if (event.deltaY < 0 && event.currentTarget.scrollTop > 0) following.current = false;
        }}
        onTouchMove={gestured}
        onPointerDown={gestured}
        onKeyDown={gestured}
        onClickCapture={(event) => clicked(event.target)}
      >
        <div className={`column ${className}`}>
          <Following.Provider value={following}>
            <Visits.Provider value={visits}>{children}</Visits.Provider>
          </Following.Provider>
        </div>
      </div>
      {isAway && (
        <button className="button to-end" onClick={() => setVisits(visits + 1)}>
          <Icon name="down" /> Latest
        </button>
      )}
    </div>
  );
}

/** How often the user has asked to go to the end. */
export const Visits = createContext(0);

function isAtEnd(view: HTMLElement): boolean {
  return view.scrollHeight - view.scrollTop - view.clientHeight < SLACK_PX;
}
