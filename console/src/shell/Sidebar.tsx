import type { Session } from '@runstream/sdk';

import { Icon, type IconName, Logo } from '../parts/Icon.js';
import { href, type Route } from './route.js';

export const RECENT_SESSIONS = 20;

interface Props {
  route: Route;
  sessions: Session[];
  theme: string;
  setTheme: (theme: string) => void;
  signOut: (() => void) | undefined;
  closeMenu: () => void;
}

const SECTIONS: [path: string[], icon: IconName, label: string][] = [
  [[], 'plus', 'New chat'],
  [['sessions'], 'chat', 'Sessions'],
  [['runs'], 'timeline', 'Runs'],
];

export function Sidebar({ route, sessions, theme, setTheme, signOut, closeMenu }: Props) {
  const linkTo = (path: string[]) => {
    const current = href(path) === href(route.path) ? ('page' as const) : undefined;
    return { href: href(path), 'aria-current': current, onClick: closeMenu };
  };
  return (
    <aside className="sidebar">
      <div className="brand">
        <Logo /> Runstream
        <button className="icon-button narrow" aria-label="Close the menu" onClick={closeMenu}>
          <Icon name="cross" />
        </button>
      </div>
      <nav aria-label="Sections">
        {SECTIONS.map(([path, icon, label]) => (
          <a key={label} {...linkTo(path)}>
            <Icon name={icon} /> {label}
          </a>
        ))}
      </nav>
      <nav aria-label="Recent sessions" className="recent">
        {sessions.length > 0 && <h2>Recent</h2>}
        {sessions.map(({ id, title, active_run_id }) => (
          <a key={id} {...linkTo(['sessions', id])}>
            <span className="clipped">{title ?? 'Untitled'}</span>
            {active_run_id && <span className="dot running" role="img" aria-label="unfinished" />}
          </a>
        ))}
      </nav>
      <div className="settings">
        <select
          aria-label="Theme"
          value={theme}
          onChange={(event) => setTheme(event.currentTarget.value)}
        >
          <option value="">System theme</option>
          <option value="light">Light</option>
          <option value="dark">Dark</option>
        </select>
        {signOut && (
          <button className="button quiet" onClick={signOut}>
            Sign out
          </button>
        )}
      </div>
    </aside>
  );
}
