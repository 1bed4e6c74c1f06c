import { type KeyboardEvent, useState } from 'react';

import { Dialog } from './Dialog.js';
import { Icon, type IconName } from './Icon.js';

export type MenuItem = [icon: IconName, label: string, choose: () => void];

const WIDTH_PX = 180;
const ITEM_PX = 44;

/** A button that opens a short list of actions beside itself. */
export function Menu({ label, items }: { label: string; items: MenuItem[] }) {
  const [place, setPlace] = useState<{ left: number; top: number; width: number }>();
  const open = (button: HTMLElement) => {
    const { right, bottom } = button.getBoundingClientRect();
    const top = Math.min(bottom + 4, innerHeight - items.length * ITEM_PX - 8);
    setPlace({ left: Math.max(8, right - WIDTH_PX), top, width: WIDTH_PX });
  };
  return (
    <>
      <button
        className="icon-button options"
        aria-label={label}
        aria-haspopup="menu"
        aria-expanded={place !== undefined}
        onClick={(event) => open(event.currentTarget)}
      >
        <Icon name="options" />
      </button>
      {place && (
        <Dialog className="menu" label={label} style={place} onClose={() => setPlace(undefined)}>
          <div role="menu" aria-label={label} onKeyDown={step}>
            {items.map(([icon, text, choose]) => (
              <button
                key={text}
                role="menuitem"
                onClick={() => {
                  setPlace(undefined);
                  choose();
                }}
              >
                <Icon name={icon} /> {text}
              </button>
            ))}
          </div>
        </Dialog>
      )}
    </>
  );
}

function step(event: KeyboardEvent<HTMLElement>): void {
  const items = [...event.currentTarget.querySelectorAll('button')];
  const at = items.findIndex((item) => item === event.target);
  const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  items.at(to % items.length)?.focus();
}
