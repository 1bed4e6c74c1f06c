import { isTouchOnly } from './focus.js';

const DOUBLE_TAP_MS = 300;
const DOUBLE_TAP_PX = 16;

/** A first click changes the page, so the second of a double click could land on any control. */
export function ignoreSecondClicks(): void {
  let last: MouseEvent | undefined;
  const clicked = (event: MouseEvent) => {
    // A key, or a script.
    if (event.detail === 0) return;
    // A label passes its click on to its input.
    const isPassedOn =
      event.target === (last?.target as Element | undefined)?.closest('label')?.control;
    // Not every browser counts taps.
    const isSecondTap =
      last !== undefined &&
      !isPassedOn &&
      isTouchOnly() &&
      event.timeStamp - last.timeStamp < DOUBLE_TAP_MS &&
      Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY) < DOUBLE_TAP_PX;
    last = event;
    const isOnControl = (event.target as Element).closest('button, a, label, input, dialog');
    if (!isOnControl || !(event.detail > 1 || isSecondTap)) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener('click', clicked, { capture: true });
}
