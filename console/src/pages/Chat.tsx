import type { OnBusy } from '@runstream/sdk';
import { type Turn, useSession } from '@runstream/sdk/react';
import { memo, useCallback, useEffect, useState } from 'react';

import { cost, duration, hasEnded, tokens } from '../format.js';
import { useAction } from '../parts/action.js';
import { Composer } from '../parts/Composer.js';
import { Copy } from '../parts/Copy.js';
import { Dialog } from '../parts/Dialog.js';
import { Icon } from '../parts/Icon.js';
import { Empty, Problem } from '../parts/notices.js';
import { Scroller } from '../parts/Scroller.js';
import { Announcer } from '../run/Announcer.js';
import { Bubble, Conversation } from '../run/Conversation.js';
import { Ending } from '../run/Ending.js';
import { answering, Requests } from '../run/Requests.js';
import { type Steered, Steering } from '../run/Steering.js';
import { Page } from '../shell/Page.js';
import { go, href } from '../shell/route.js';
import { isRefusal, usePolled, useServer } from '../shell/server.js';

export function Chat({ id }: { id: string }) {
  const { client, hasty, refresh } = useServer();
  const load = useCallback(
    (signal: AbortSignal) => hasty.sessions.get(id, { signal }),
    [hasty, id],
  );
  const info = usePolled(load);
  const session = useSession(client, id);
  const { turns, busy } = session;
  const [steered, setSteered] = useState<Steered[]>([]);
  const [sends, setSends] = useState(0);
  const [isDeleting, setDeleting] = useState(false);
  const older = useAction();
  useEffect(refresh, [refresh, busy]);

  if (isRefusal(info.error, 404) || isRefusal(info.error, 400)) {
    return (
      <Page title="Not found">
        <Empty title="There is no such session">It was deleted, or belongs to another key.</Empty>
      </Page>
    );
  }
  const send = (onBusy: OnBusy) => async (text: string) => {
    const run = await session.send(text, { onBusy });
    const joined = turns.find(({ executionId }) => executionId === run.id);
    const after = joined?.transcript.lastSeq;
    if (after !== undefined) setSteered((old) => [...old, { executionId: run.id, after, text }]);
    setSends((count) => count + 1);
    info.refresh();
  };
  const current = turns.find(({ transcript }) => !hasEnded(transcript.status)) ?? turns.at(-1);
  const remove = (
    <button
      className="icon-button"
      aria-label="Delete the session"
      onClick={() => setDeleting(true)}
    >
      <Icon name="trash" />
    </button>
  );
  return (
    <Page
      title={info.data ? (info.data.title ?? 'Untitled') : 'Chat'}
      badge={info.data && <span className="tag roomy">{info.data.agent}</span>}
      actions={remove}
      connection={session.connection}
      needsInput={session.pending.length > 0}
    >
      <Scroller label="Conversation" rewind={sends}>
        {session.hasOlder && (
          <div className="more">
            <button className="button quiet" onClick={() => older.run(session.loadOlder)}>
              Show earlier turns
            </button>
          </div>
        )}
        <Problem error={older.error} />
        {!session.loading && turns.length === 0 && <Empty title="No messages yet" />}
        {turns.map((turn) => (
          <TurnView key={turn.executionId} turn={turn} steered={steered} />
        ))}
        <Problem title="Cannot read the session" error={session.error} />
      </Scroller>
      <Announcer transcript={current?.transcript} />
      <Composer
        draft={id}
        label={busy ? 'Steer the run' : `Message ${info.data?.agent ?? 'the agent'}`}
        verb={busy ? 'Steer' : 'Send'}
        send={send(busy ? 'steer' : 'queue')}
        {...answering(session.pending, session.answer)}
        queue={busy ? send('queue') : undefined}
        stop={busy ? session.stop : undefined}
        takesFocus
      />
      {isDeleting && <Deletion id={id} onClose={() => setDeleting(false)} />}
    </Page>
  );
}

const TurnView = memo(function TurnView({ turn, steered }: { turn: Turn; steered: Steered[] }) {
  const { executionId, transcript, queuedMessage } = turn;
  const { status, summary, output } = transcript;
  const figures = [
    duration(summary.duration_ms),
    `${tokens(summary.usage)} tokens`,
    cost(summary.usage),
  ];
  return (
    <article className="turn">
      {typeof queuedMessage === 'string' && <Bubble text={queuedMessage} label="Queued" />}
      <Conversation transcript={transcript} />
      <Steering sent={steered} transcript={transcript} />
      <Requests transcript={transcript} />
      <Ending transcript={transcript} />
      <footer>
        {hasEnded(status) && output && <Copy text={output} label="Copy the answer" />}
        {hasEnded(status) && <span>{figures.filter(Boolean).join(' · ')}</span>}
        <a href={href(['runs', executionId], { view: 'timeline' })}>
          {status === 'queued' ? 'Queued run' : 'Timeline'}
        </a>
      </footer>
    </article>
  );
});

function Deletion({ id, onClose }: { id: string; onClose: () => void }) {
  const { client, refresh } = useServer();
  const action = useAction();
  const remove = async () => {
    await client.sessions.delete(id);
    refresh();
    go(['sessions']);
  };
  return (
    <Dialog className="confirm" label="Delete this session?" onClose={onClose}>
      <form onSubmit={action.submit(remove)}>
        <h2>Delete this session?</h2>
        <p className="muted">Its runs are stopped and their logs deleted. This cannot be undone.</p>
        <Problem error={action.error} />
        <div className="buttons">
          <button type="button" className="button" onClick={onClose}>
            Keep it
          </button>
          <button className="button danger" aria-disabled={action.busy}>
            Delete
          </button>
        </div>
      </form>
    </Dialog>
  );
}
