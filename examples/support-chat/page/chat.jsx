import { Runstream } from '@runstream/sdk';
import { useSession } from '@runstream/sdk/react';
import { memo, useState } from 'react';
import { createRoot } from 'react-dom/client';

function Chat({ client, sessionId }) {
  const chat = useSession(client, sessionId);
  const [draft, setDraft] = useState('');
  const [refusal, setRefusal] = useState();
  const attempt = (command) => command.then(() => setRefusal(undefined), setRefusal);

  function send(event) {
    event.preventDefault();
    setDraft('');
    attempt(
      chat.send(draft).catch((error) => {
        setDraft(draft);
        throw error;
      }),
    );
  }

  const error = chat.error ?? refusal;
  return (
    <>
      <h1>Support</h1>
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
      {error && <p role="alert">{error.message}</p>}
      <form onSubmit={send}>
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
  if (item.type === 'message' && item.source !== 'runtime')
    return <p className="user">{item.text}</p>;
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

async function join() {
  const response = await fetch('/api/chat', { method: 'POST' });
  if (!response.ok) throw new Error('Support is not available. Try again later.');
  return response.json();
}

const root = createRoot(document.querySelector('main'));
try {
  const { baseUrl, sessionId } = await join();
  const client = new Runstream({ baseUrl, token: async () => (await join()).token });
  root.render(<Chat client={client} sessionId={sessionId} />);
} catch (error) {
  root.render(<p role="alert">{error.message}</p>);
}
