import { useSession } from '@runstream/sdk/react';
import { memo, useRef, useState } from 'react';

import { explain, useAttempt } from './attempt.js';
import { Refund } from './refund.jsx';

export function Chat({ client, sessionId, onDelete }) {
  const chat = useSession(client, sessionId);
  const [draft, setDraft] = useState('');
  const [attempt, refusal] = useAttempt();
  const picker = useRef();

  async function send(event) {
    event.preventDefault();
    const files = [...picker.current.files];
    setDraft('');
    picker.current.value = '';
    try {
      await chat.send(draft, { files });
    } catch (error) {
      setDraft((typed) => [draft, typed].filter(Boolean).join(' '));
      throw error;
    }
  }

  function rename() {
    const title = prompt('Title', chat.session?.title ?? '');
    if (title) attempt(chat.rename(title));
  }

  if (chat.error?.code === 'session_not_found') return <p role="alert">There is no such chat.</p>;
  const problem = explain(chat.error) ?? refusal;
  const last = chat.turns.at(-1);
  const queued = chat.waiting.filter(({ run_id }) => run_id !== chat.activeId);
  const begun = chat.turns.filter((turn) => !queued.some((it) => it.run_id === turn.executionId));
  return (
    <>
      <header>
        <h1>{chat.session?.title ?? 'Support'}</h1>
        <button onClick={rename}>Rename</button>
        <button onClick={() => confirm('Delete this chat?') && onDelete()}>Delete</button>
      </header>
      <div className="scroller">
        <div role="log">
          {chat.hasOlder && <button onClick={() => attempt(chat.loadOlder())}>Show earlier</button>}
          {begun.map((turn) => (
            <Turn key={turn.executionId} turn={turn} />
          ))}
          {last?.transcript.status === 'failed' && (
            <button onClick={() => attempt(chat.regenerate(last.executionId))}>Try again</button>
          )}
        </div>
      </div>
      {chat.pending.map(({ callId, args }) => (
        <Refund
          key={callId}
          order={args.order}
          onRefund={() => attempt(chat.approve(callId))}
          onKeep={() => attempt(chat.deny(callId))}
        />
      ))}
      {queued.map((message) => (
        <p key={message.run_id} className="queued">
          <span>Queued: {message.text}</span>
          <button onClick={() => attempt(chat.withdraw(message))}>Withdraw</button>
        </p>
      ))}
      {chat.sending && <p role="status">Sending…</p>}
      {chat.connection?.connected === false && <p role="status">Reconnecting…</p>}
      {problem && <p role="alert">{problem}</p>}
      <form onSubmit={(event) => attempt(send(event))}>
        <input type="file" aria-label="Files" ref={picker} multiple />
        <input
          aria-label="Message"
          value={draft}
          onChange={(event) => setDraft(event.target.value)}
          autoFocus
        />
        <button disabled={draft.trim() === ''}>Send</button>
        {chat.activeId && (
          <button type="button" onClick={() => attempt(chat.stop())}>
            Stop
          </button>
        )}
      </form>
    </>
  );
}

const Turn = memo(function Turn({ turn: { transcript, queuedMessage } }) {
  return (
    <>
      {queuedMessage && <p className="user">{queuedMessage}</p>}
      {transcript.items.map((item) => (
        <Item key={item.id} item={item} />
      ))}
      {transcript.status === 'cancelled' && <p className="note">Stopped.</p>}
      {transcript.error && <p role="alert">{explain(transcript.error)}</p>}
    </>
  );
});

const OUTCOMES = { denied: 'No refund was made.', failed: 'The refund could not be confirmed.' };

function Item({ item }) {
  if (item.type === 'message' && item.source !== 'runtime') {
    const attached = [...item.files, ...item.documents].map(({ name }) => `📎 ${name}`);
    return <p className="user">{[item.text, ...attached].join('\n')}</p>;
  }
  if (item.type !== 'step') return null;
  const refunds = item.calls.filter((call) => call.toolName === 'refund' && call.endedAt);
  return (
    <>
      {item.text && <p className="agent">{item.text}</p>}
      {refunds.map(({ callId, state, output }) => (
        <p key={callId} className="note">
          {OUTCOMES[state] ?? output}
        </p>
      ))}
    </>
  );
}
