import { Icon, type IconName, Logo } from '../parts/Icon.js';
import { Chats } from './Chats.js';
import { href, type Route } from './route.js';
import { useServer } from './server.js';

interface Props {
  route: Route;
  theme: string;
  setTheme: (theme: string) => void;
  signOut: (() => void) | undefined;
  closeMenu: () => void;
}

const SECTIONS: [path: string[], icon: IconName, label: string][] = [
  [[], 'plus', 'New chat'],
  [['inbox'], 'inbox', 'Inbox'],
  [['sessions'], 'chat', 'Sessions'],
  [['runs'], 'timeline', 'Runs'],
  [['usage'], 'chart', 'Usage'],
];

export function Sidebar({ route, theme, setTheme, signOut, closeMenu }: Props) {
  const { inboxCount, owner } = useServer();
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
            {label === 'Inbox' && inboxCount && (
              <span className="status paused count">
                {inboxCount}
                <span className="spoken"> waiting</span>
              </span>
            )}
          </a>
        ))}
      </nav>
      <Chats open={route.path[0] === 'sessions' ? route.path[1] : undefined} onOpen={closeMenu} />
      {owner && (
        <p className="owner muted clipped">
          Signed in as <strong>{owner}</strong>
        </p>
      )}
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
