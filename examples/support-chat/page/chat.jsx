import { useSession } from '@runstream/sdk/react';
import { memo, useRef, useState } from 'react';

import { useAttempt } from './attempt.js';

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
      setDraft(draft);
      throw error;
    }
  }

  function rename() {
    const title = prompt('Title', chat.session?.title ?? '');
    if (title) attempt(chat.rename(title));
  }

  if (chat.error?.code === 'session_not_found') return <p role="alert">There is no such chat.</p>;
  const problem = chat.error?.message ?? refusal;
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
          {chat.turns.map((turn) => (
            <Turn key={turn.executionId} turn={turn} />
          ))}
        </div>
      </div>
      {chat.pending.map(({ callId, args }) => (
        <fieldset key={callId}>
          <legend>Refund order {args.order}?</legend>
          <button onClick={() => attempt(chat.approve(callId))}>Refund</button>
          <button onClick={() => attempt(chat.deny(callId))}>Keep it</button>
        </fieldset>
      ))}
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
        {chat.busy && (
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
      {transcript.error && <p role="alert">{transcript.error.message}</p>}
    </>
  );
});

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
      {refunds.map(({ callId, output }) => (
        <p key={callId} className="note">
          {output}
        </p>
      ))}
    </>
  );
}
