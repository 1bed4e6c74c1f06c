// The sidebar's list of chats.

import type { Session } from '@runstream/sdk';
import { type SessionsView, useSessions } from '@runstream/sdk/react';
import { Fragment, type ReactNode, useEffect, useRef, useState } from 'react';

import { Icon } from '../parts/Icon.js';
import { Problem } from '../parts/notices.js';
import { ChatMenu, forkTitle } from './ChatMenu.js';
import { href } from './route.js';
import { useServer } from './server.js';

/** How often the list is read while a chat in it is at work, since only the open one has a stream. */
const BUSY_REFRESH_MS = 4000;
const TYPING_PAUSE_MS = 200;

interface Props {
  /** The id of the chat on the page. */
  open: string | undefined;
  onOpen: () => void;
}

export function Chats({ open, onOpen }: Props) {
  const recent = useSessions(useServer().client);
  const [search, setSearch] = useState('');
  useFreshness(recent, open);

  const row = (chat: Session) => {
    const { id, active_run_id, pending } = chat;
    const title = chat.title ?? 'Untitled';
    return (
      <div key={id} className="chat-row">
        <a
          href={href(['sessions', id], { q: search.trim() })}
          aria-current={id === open ? 'page' : undefined}
          onClick={onOpen}
        >
          <span className="clipped">{title}</span>
          {pending ? (
            <span className="status paused">Needs input</span>
          ) : (
            active_run_id && <span className="dot running" role="img" aria-label="unfinished" />
          )}
        </a>
        <ChatMenu
          chat={chat}
          label={`Options for ${title}`}
          rename={(name) => recent.rename(id, name)}
          fork={() => recent.fork(id, { title: forkTitle(chat.title) })}
          remove={() => recent.remove(id)}
        />
      </div>
    );
  };
  return (
    <>
      <label className="chat-search">
        <Icon name="magnifier" />
        <input
          type="search"
          aria-label="Search chats"
          placeholder="Search chats"
          value={search}
          onChange={(event) => setSearch(event.currentTarget.value)}
        />
      </label>
      <nav aria-label="Chats" className="recent">
        {search.trim() ? (
          <Found search={search.trim()} recent={recent.sessions} row={row} />
        ) : (
          <>
            {recent.sessions.map((chat, index) => {
              const [period, before] = [chat, recent.sessions[index - 1]].map(
                (it) => it && periodOf(it),
              );
              return (
                <Fragment key={chat.id}>
                  {period !== before && <h2>{period}</h2>}
                  {row(chat)}
                </Fragment>
              );
            })}
            <Rest {...recent} />
          </>
        )}
      </nav>
    </>
  );
}

/** Keeps the list up with the chats that have no stream here, and the inbox's count up with the list. */
function useFreshness(
  { sessions, loading, refresh }: SessionsView,
  open: string | undefined,
): void {
  const isAnotherBusy = sessions.some((it) => it.active_run_id && !it.pending && it.id !== open);
  useEffect(() => {
    if (!isAnotherBusy) return;
    const timer = setInterval(() => document.hidden || void refresh(), BUSY_REFRESH_MS);
    return () => clearInterval(timer);
  }, [isAnotherBusy, refresh]);

  const server = useServer();
  useChange(server.inboxCount, () => void refresh());
  useChange(loading ? undefined : sessions.filter((it) => it.pending).length, server.refresh);
}

/** Calls `react` when a value that was known becomes another. */
function useChange(value: unknown, react: () => void): void {
  const before = useRef(value);
  useEffect(() => {
    if (before.current !== undefined && before.current !== value) react();
    before.current = value;
  });
}

interface FoundProps {
  search: string;
  recent: readonly Session[];
  row: (chat: Session) => ReactNode;
}

/** The server finds whole words. Recent titles also match as they are typed. */
function Found({ search, recent, row }: FoundProps) {
  const [q, setQ] = useState(search);
  useEffect(() => {
    const timer = setTimeout(() => setQ(search), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [search]);
  const found = useSessions(useServer().client, { q });
  const titled = recent.filter(({ title }) => title?.toLowerCase().includes(search.toLowerCase()));
  const chats = [
    ...titled,
    ...found.sessions.filter(({ id }) => !titled.some((it) => it.id === id)),
  ];
  const isSettled = q === search && !found.loading;
  return (
    <div aria-busy={!isSettled}>
      <h2 role="status">
        {chats.length > 0 ? 'Found' : isSettled ? 'No chat has these words' : 'Searching…'}
      </h2>
      {chats.map(row)}
      <Rest {...found} />
    </div>
  );
}

function Rest({ error, hasMore, loadMore }: SessionsView) {
  return (
    <>
      <Problem error={error} />
      {hasMore && (
        <button className="button quiet" onClick={() => void loadMore()}>
          Show more
        </button>
      )}
    </>
  );
}

function periodOf({ updated_at }: Session): string {
  const midnight = (time: Date) => time.setHours(0, 0, 0, 0);
  const days = Math.round((midnight(new Date()) - midnight(new Date(updated_at))) / 86_400_000);
  return days < 1 ? 'Today' : days < 2 ? 'Yesterday' : days < 8 ? 'Previous 7 days' : 'Earlier';
}
