import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'react';

import { Chat } from '../pages/Chat.js';
import { Inbox } from '../pages/Inbox.js';
import { NewChat } from '../pages/NewChat.js';
import { Run } from '../pages/Run.js';
import { Runs } from '../pages/Runs.js';
import { Sessions } from '../pages/Sessions.js';
import { Usage } from '../pages/Usage.js';
import { Dialog } from '../parts/Dialog.js';
import { Empty, Problem } from '../parts/notices.js';
import { type Credential, useCredential } from './credential.js';
import { useOverview } from './overview.js';
import { Page } from './Page.js';
import { type Route, useRoute } from './route.js';
import { connect, isRefusal, ServerContext } from './server.js';
import { Sidebar } from './Sidebar.js';
import { SignIn } from './SignIn.js';
import { useStored } from './stored.js';

export function App() {
  const credential = useCredential();
  const [theme, setTheme] = useStored('localStorage', 'theme');
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = theme;
  }, [theme]);

  const { apiKey, signInId } = credential;
  return <Workspace key={apiKey + signInId} {...{ credential, theme, setTheme }} />;
}

interface Props {
  credential: Credential;
  theme: string;
  setTheme: (theme: string) => void;
}

function Workspace({ credential, theme, setTheme }: Props) {
  const { apiKey, signIn } = credential;
  const clients = useMemo(() => connect(apiKey), [apiKey]);
  const { data, error, refresh } = useOverview(clients, apiKey !== '');
  const route = useRoute();
  const [isMenuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);
  const place = route.path.join('/');
  useEffect(() => {
    // The link that was followed may have gone with its page.
    if (document.activeElement === document.body) main.current?.focus();
  }, [place]);

  if (isRefusal(error, 401)) return <SignIn wasRefused={apiKey !== ''} onKey={signIn} />;
  if (!data) {
    return (
      <main className="centred">
        {error && <Problem title="Cannot reach the server. Trying again…" error={error} />}
      </main>
    );
  }
  const server = { ...clients, ...data, outage: error, refresh, openMenu: () => setMenuOpen(true) };
  const signOut = apiKey ? credential.signOut : undefined;
  const closeMenu = () => setMenuOpen(false);
  const sidebar = <Sidebar {...{ route, theme, setTheme, signOut, closeMenu }} />;
  return (
    <ServerContext.Provider value={server}>
      <div className="app">
        <button className="skip" onClick={() => main.current?.focus()}>
          Skip to content
        </button>
        {sidebar}
        {isMenuOpen && (
          <Dialog className="drawer" label="Menu" onClose={closeMenu}>
            {sidebar}
          </Dialog>
        )}
        <main ref={main} tabIndex={-1}>
          <Routed key={place} {...route} />
        </main>
      </div>
    </ServerContext.Provider>
  );
}

function Routed({ path: [section, id], query }: Route) {
  if (section === undefined) return <NewChat agentName={query.agent} />;
  if (section === 'sessions') return id ? <Chat id={id} q={query.q} /> : <Sessions query={query} />;
  if (section === 'runs') return id ? <Run {...{ id, query }} /> : <Runs query={query} />;
  if (section === 'inbox') return <Inbox query={query} />;
  if (section === 'usage') return <Usage query={query} />;
  return (
    <Page title="Not found">
      <Empty title="There is nothing at this address">
        <a href="#/">Start a chat</a>
      </Empty>
    </Page>
  );
}
