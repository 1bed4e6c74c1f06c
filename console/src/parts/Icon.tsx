import type { MouseEvent } from 'react';

const PATHS = {
  agent: 'M4 2v5a3 3 0 0 0 3 3h6M10 7l3 3-3 3',
  alert: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01',
  attach:
    'M13 7.5l-5.2 5.2a3.1 3.1 0 0 1-4.4-4.4l5.4-5.4a2.1 2.1 0 0 1 3 3l-5.4 5.3a1 1 0 0 1-1.5-1.4L9.7 5',
  back: 'M10 4L6 8l4 4',
  chart: 'M3 13.5V8.5M8 13.5v-11M13 13.5v-8',
  chat: 'M2.5 3h11v8H7l-3 2.5V11H2.5z',
  check: 'M3 8.5l3.2 3.2L13 4.5',
  chevron: 'M6 4l4 4-4 4',
  copy: 'M6 6h7.5v7.5H6zM3 10h-.5V2.5H10V3',
  cross: 'M4 4l8 8M12 4l-8 8',
  down: 'M8 3v10M4 9l4 4 4-4',
  edit: 'M2.5 13.5l.7-3.2 7.5-7.5a1.2 1.2 0 0 1 1.7 0l.8.8a1.2 1.2 0 0 1 0 1.7l-7.5 7.5zM9.5 4l2.5 2.5',
  file: 'M4 2h5l3.5 3.5V14H4zM9 2v3.5h3.5',
  fork: 'M8 14V9L3.5 3.5M3 6.5V3h3.5M10 6.5l2.5-3M9.5 3H13v3.5',
  globe: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM2 8h12M8 2c-3 3.5-3 8.5 0 12 3-3.5 3-8.5 0-12',
  inbox: 'M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.8h3l1-1.8H14',
  magnifier: 'M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5l3 3',
  menu: 'M2.5 4h11M2.5 8h11M2.5 12h11',
  model: 'M8 2l1.6 4.4L14 8l-4.4 1.6L8 14l-1.6-4.4L2 8l4.4-1.6z',
  note: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 7.5V11M8 5.2v.01',
  options: 'M3 8h.5M7.75 8h.5M12.5 8h.5',
  plus: 'M8 3v10M3 8h10',
  repeat: 'M13.2 9.5A5.4 5.4 0 1 1 12.6 5M13 2v3.3H9.7',
  stop: 'M4 4h8v8H4z',
  timeline: 'M2.5 4h6M6 8h7.5M4 12h6',
  tool: 'M3 4.5L6.5 8 3 11.5M8.5 12H13',
  trash: 'M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.7 9h6.6l.7-9',
  up: 'M8 13V3M4 7l4-4 4 4',
};

export type IconName = keyof typeof PATHS;

/** Decoration only: whatever holds it has the label. */
export function Icon({ name }: { name: IconName }) {
  return (
    <svg className={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function Logo() {
  return <span className="logo" />;
}

interface ButtonProps {
  icon: IconName;
  label: string;
  onClick: (event: MouseEvent<HTMLButtonElement>) => void;
  /** It keeps the focus, and does nothing. */
  isOff?: boolean;
}

export function IconButton({ icon, label, onClick, isOff }: ButtonProps) {
  return (
    <button
      type="button"
      className="icon-button"
      aria-label={label}
      title={label}
      aria-disabled={isOff}
      onClick={isOff ? undefined : onClick}
    >
      <Icon name={icon} />
    </button>
  );
}
