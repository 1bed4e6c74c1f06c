import { Runstream } from '@runstream/sdk';
import { useSessions } from '@runstream/sdk/react';
import { useState, useSyncExternalStore } from 'react';
import { createRoot } from 'react-dom/client';

import { explain, useAttempt } from './attempt.js';
import { Chat } from './chat.jsx';

function onHashChange(listener) {
  addEventListener('hashchange', listener);
  return () => removeEventListener('hashchange', listener);
}

/** The open chat's id is in the address, so a reload or a second tab shows the same one. */
function App({ client }) {
  const id = useSyncExternalStore(onHashChange, () => location.hash.slice(1));
  const [q, setQ] = useState('');
  const chats = useSessions(client, { agent: 'support', q });
  const [attempt, refusal] = useAttempt();

  async function create() {
    location.hash = (await chats.create()).id;
    setQ('');
  }

  async function remove() {
    await chats.remove(id);
    location.hash = '';
  }

  const problem = refusal ?? explain(chats.error);
  return (
    <>
      <nav aria-label="Chats">
        <button onClick={() => attempt(create())}>New chat</button>
        <input
          type="search"
          aria-label="Search"
          placeholder="Search"
          value={q}
          onChange={(event) => setQ(event.target.value)}
        />
        {problem && <p role="alert">{problem}</p>}
        <ul aria-busy={chats.loading}>
          {chats.sessions.map((chat) => (
            <li key={chat.id}>
              <a href={`#${chat.id}`} aria-current={chat.id === id}>
                {chat.title ?? 'Untitled'}
              </a>
            </li>
          ))}
        </ul>
        {chats.hasMore && <button onClick={chats.loadMore}>Show more</button>}
      </nav>
      <main>
        {id ? (
          <Chat key={id} client={client} sessionId={id} onDelete={() => attempt(remove())} />
        ) : (
          <p className="note">Start a new chat, or open one from the list.</p>
        )}
      </main>
    </>
  );
}

async function logIn() {
  const response = await fetch('/api/token', { method: 'POST' });
  if (!response.ok) throw new Error(`The backend answered ${response.status}.`);
  return response.json();
}

// A first click changes the page, so the second of a double click could land on another refund.
const ignoreSecond = (event) => {
  if (event.detail < 2 || !event.target.closest('button')) return;
  event.preventDefault();
  event.stopPropagation();
};
addEventListener('click', ignoreSecond, { capture: true });

const root = createRoot(document.querySelector('#app'));
try {
  const { baseUrl } = await logIn();
  // The client calls this again whenever its token has expired.
  const client = new Runstream({ baseUrl, token: async () => (await logIn()).token });
  root.render(<App client={client} />);
} catch (error) {
  root.render(<p role="alert">{explain(error)}</p>);
}
