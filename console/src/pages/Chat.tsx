import type { OnBusy } from '@runstream/sdk';
import { type SessionView, type Turn, useSession } from '@runstream/sdk/react';
import { memo, useEffect, useState } from 'react';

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
import { Waiting } from '../run/Waiting.js';
import { Page } from '../shell/Page.js';
import { go, href } from '../shell/route.js';
import { isRefusal, useServer } from '../shell/server.js';

export function Chat({ id }: { id: string }) {
  const { client, refresh } = useServer();
  const session = useSession(client, id);
  const { session: info, turns, busy, error, withdraw } = session;
  const [sends, setSends] = useState(0);
  const [isDeleting, setDeleting] = useState(false);
  const older = useAction();
  useEffect(refresh, [refresh, busy, info?.title]);

  if (isRefusal(error, 404) || isRefusal(error, 400)) {
    return (
      <Page title="Not found">
        <Empty title="There is no such session">It was deleted, or belongs to another key.</Empty>
      </Page>
    );
  }
  const send = (onBusy: OnBusy) => async (text: string) => {
    await session.send(text, { onBusy });
    setSends((count) => count + 1);
  };
  const current = turns.find(({ transcript }) => !hasEnded(transcript.status)) ?? turns.at(-1);
  const isShown = (run: string) => turns.some(({ executionId }) => executionId === run);
  const active = info?.active_run_id;
  const isElsewhere = active && info.head !== active && !isShown(active) && !session.loading;
  const elsewhere = session.waiting.filter(({ run_id }) => !isShown(run_id));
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
      title={info ? (info.title ?? 'Untitled') : 'Chat'}
      badge={info && <span className="tag roomy">{info.agent}</span>}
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
          <TurnView key={turn.executionId} turn={turn} withdraw={withdraw} />
        ))}
        {isElsewhere && (
          <div className="more">
            <a href={href(['runs', active])}>A run that is not shown here is under way</a>
          </div>
        )}
        {elsewhere.length > 0 && (
          <div className="turn">
            <Waiting messages={elsewhere} withdraw={withdraw} isElsewhere />
          </div>
        )}
        <Problem title="Cannot read the session" error={error} />
      </Scroller>
      <Announcer transcript={current?.transcript} />
      <Composer
        draft={id}
        label={busy ? 'Steer the run' : `Message ${info?.agent ?? 'the agent'}`}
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

interface TurnProps {
  turn: Turn;
  withdraw: SessionView['withdraw'];
}

const TurnView = memo(function TurnView({ turn, withdraw }: TurnProps) {
  const { executionId, transcript, queuedMessage, waiting } = turn;
  const isQueued = waiting.some(({ steering_id }) => typeof steering_id !== 'number');
  const { status, summary, output } = transcript;
  const figures = [
    duration(summary.duration_ms),
    `${tokens(summary.usage)} tokens`,
    cost(summary.usage),
  ];
  return (
    <article className="turn">
      {typeof queuedMessage === 'string' && !isQueued && <Bubble text={queuedMessage} />}
      <Conversation transcript={transcript} />
      <Waiting messages={waiting} withdraw={withdraw} />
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
