import { useChat } from '@ai-sdk/react';
import {
  DefaultChatTransport,
  generateId,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from 'ai';
import { createRoot } from 'react-dom/client';

// 1. The address, which was '/api/chat'.
const server = process.env.RUNSTREAM_SERVER;
const api = `${server}/v1/agents/shop/chat`;
const transport = new DefaultChatTransport({ api: `${api}?replay_finished=true` });

// 2. To come back to a chat: keep its id, load its messages, and set `resume` below.
const id = location.hash.slice(1) || generateId();
history.replaceState(null, '', `#${id}`);
const stored = await fetch(`${api}/${id}/messages`).then((response) => response.json());

// 3. An answer now outlives its connection, so Stop is a request of its own.
const stop = () => fetch(`${server}/v1/sessions/${id}/cancel`, { method: 'POST' });

function Chat() {
  const { messages, status, error, sendMessage, regenerate, addToolApprovalResponse } = useChat({
    id,
    transport,
    messages: stored.data,
    resume: true,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const isBusy = status === 'submitted' || status === 'streaming';
  return (
    <>
      <div role="log" aria-busy={isBusy}>
        {messages.map((message) => (
          <div key={message.id} className={message.role}>
            {message.parts.map((part, index) => (
              <Part key={index} part={part} decide={addToolApprovalResponse} />
            ))}
          </div>
        ))}
      </div>
      {error && <p role="alert">{error.message}</p>}
      <form action={(form) => void sendMessage({ text: form.get('text') })}>
        <input name="text" aria-label="Message" required autoFocus />
        <button disabled={isBusy}>Send</button>
        <button type="button" disabled={!isBusy} onClick={stop}>
          Stop
        </button>
        <button type="button" disabled={isBusy || !messages.length} onClick={() => regenerate()}>
          Regenerate
        </button>
      </form>
    </>
  );
}

function Part({ part, decide }) {
  if (part.type === 'text') return <p>{part.text}</p>;
  if (part.type === 'data-receipt') {
    return <p>{`Receipt: $${part.data.amount} for order ${part.data.order}`}</p>;
  }
  if (part.type !== 'tool-refund' || part.state !== 'approval-requested') return null;
  return (
    <>
      <p>Refund order {part.input.order}?</p>
      <button onClick={() => decide({ id: part.approval.id, approved: true })}>Approve</button>
      <button onClick={() => decide({ id: part.approval.id, approved: false })}>Deny</button>
    </>
  );
}

createRoot(document.getElementById('app')).render(<Chat />);
