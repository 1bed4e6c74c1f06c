// Everything that waits for a person. What others do moves no card from under the pointer: the oldest
// come first, new ones join at the end, and one that is decided stays until the page is left.

import type { Execution } from '@runstream/sdk';
import { useExecution } from '@runstream/sdk/react';
import { useCallback, useEffect, useLayoutEffect, useRef, useState } from 'react';

import { glimpse } from '../format.js';
import { Disclosure } from '../parts/Disclosure.js';
import { Empty, Problem } from '../parts/notices.js';
import { Status } from '../parts/Status.js';
import { Conversation } from '../run/Conversation.js';
import { Requests } from '../run/Requests.js';
import { Frame } from '../shell/Frame.js';
import { Page } from '../shell/Page.js';
import { href } from '../shell/route.js';
import { isRefusal, usePolled, useServer } from '../shell/server.js';
import {
  AgentFilter,
  Filters,
  isNarrowed,
  listOptions,
  type Query,
  TextFilter,
  UserFilter,
} from './Filters.js';
import { Pages, When } from './Listing.js';

const SECTION = 'inbox';
const INBOX_PAGE = 20;
/** Each card follows its run. Beyond this many, the oldest that have left the list give way. */
const MOST_CARDS = 60;

export function Inbox({ query }: { query: Query }) {
  const { hasty, refresh } = useServer();
  const list = usePolled(
    useCallback(
      async (signal) =>
        hasty.executions.list({ ...listOptions(query), pending: true, limit: INBOX_PAGE, signal }),
      [hasty, query],
    ),
  );
  const waiting = list.data?.data;
  const ids = waiting?.map(({ id }) => id).join();
  useEffect(refresh, [refresh, ids]);
  const words = <TextFilter name="q" label="Search the inbox" hint="Search the inbox" />;
  return (
    <Page title="Inbox" needsInput={Boolean(ids)}>
      <Filters section={SECTION} query={query} first={words}>
        <AgentFilter />
        <UserFilter />
      </Filters>
      <Frame label="Runs that wait" className="inbox" isReady={waiting !== undefined}>
        <Problem title="Cannot list what waits" error={list.error} />
        {waiting && <Cards waiting={waiting} onDecided={list.refresh} />}
        {waiting?.length === 0 && (
          <Empty title={isNarrowed(query) ? 'Nothing that waits matches' : 'Nothing waits for you'}>
            Approvals and questions from every run show here.
          </Empty>
        )}
        <Pages section={SECTION} query={query} next={list.data?.next_cursor} />
      </Frame>
    </Page>
  );
}

function Cards({ waiting, onDecided }: { waiting: Execution[]; onDecided: () => void }) {
  const [shown, setShown] = useState<Execution[]>([]);
  const among = (runs: Execution[], { id }: Execution) => runs.some((run) => run.id === id);
  const added = waiting.filter((run) => !among(shown, run)).reverse();
  const excess = Math.max(0, shown.length + added.length - MOST_CARDS);
  const dropped = shown.filter((run) => !among(waiting, run)).slice(0, excess);
  const cards = [...shown.filter((run) => !dropped.includes(run)), ...added];
  if (added.length > 0) setShown(cards);
  return cards.map((run) => <Card key={run.id} {...{ run, onDecided }} />);
}

function Card({ run, onDecided }: { run: Execution; onDecided: () => void }) {
  const { id, title, agent, user, session_id: session, created_at: started } = run;
  const { transcript, error } = useExecution(useServer().client, id);
  const { items, pending, lastSeq } = transcript;
  const isSettled = (lastSeq >= run.last_seq && pending.length === 0) || isRefusal(error, 404);
  const card = useRef<HTMLElement>(null);
  const isDecidedHere = useRef(false);
  const height = useRef(0);
  useLayoutEffect(() => {
    const element = card.current;
    if (!element) return;
    // One that someone else decides keeps its room.
    element.style.minHeight = isSettled && !isDecidedHere.current ? `${height.current}px` : '';
    if (!isSettled) height.current = element.offsetHeight;
  });
  useEffect(() => {
    if (!isSettled) return;
    onDecided();
    const focused = document.activeElement;
    const hasLostFocus = focused === document.body || focused?.matches('.frame');
    if (isDecidedHere.current && hasLostFocus) nextAfter(card.current)?.focus();
    return () => void (isDecidedHere.current = false);
  }, [isSettled, onDecided]);

  const said = items.findLast((item) => item.type === 'step')?.text;
  const summary = (
    <>
      <span className="name">Conversation</span>
      <span className="subject clipped">{glimpse(said ?? '')}</span>
    </>
  );
  return (
    <article
      ref={card}
      className={isSettled ? 'card turn settled' : 'card turn'}
      aria-label={title ?? 'Untitled'}
      tabIndex={-1}
      onKeyDownCapture={(event) => (isDecidedHere.current ||= event.key === 'Enter')}
      onSubmitCapture={() => (isDecidedHere.current = true)}
    >
      <header>
        <h2 className="clipped">
          <a href={href(session ? ['sessions', session] : ['runs', id])}>{title ?? 'Untitled'}</a>
        </h2>
        {isSettled && !error && <Status {...transcript} />}
        <p className="muted">
          {user && <span className="clipped">{user}</span>}
          <span className="clipped">{agent}</span>
          <When time={started} />
        </p>
      </header>
      {isRefusal(error, 404) ? (
        <p className="muted">The run has been deleted.</p>
      ) : (
        <>
          <Disclosure className="note" summary={summary}>
            {() => (
              <div className="turn">
                <Conversation transcript={transcript} />
              </div>
            )}
          </Disclosure>
          <Requests transcript={transcript} />
          <Problem title="Cannot read the run" error={error} />
        </>
      )}
    </article>
  );
}

/** The card to go on with. The focus goes to it and not to a button, which a key could then press. */
function nextAfter(card: HTMLElement | null): HTMLElement | null | undefined {
  const cards = [...document.querySelectorAll<HTMLElement>('.inbox > .card')];
  const waits = (it: HTMLElement) => !it.matches('.settled');
  return (
    cards.slice(cards.findIndex((it) => it === card) + 1).find(waits) ?? cards.find(waits) ?? card
  );
}
