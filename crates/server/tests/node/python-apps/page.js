// A chat page on the official AG-UI client. It keeps nothing, and loads its thread when it opens.

import { HttpAgent } from '@ag-ui/client';

const { server, name, token, threadId } = Object.fromEntries(new URLSearchParams(location.search));
const headers = { authorization: `Bearer ${token}` };
const agent = new HttpAgent({ url: `${server}/v1/agents/${name}/ag-ui`, headers, threadId });

const add = (tag, properties) =>
  document.body.appendChild(Object.assign(document.createElement(tag), properties));
const button = (textContent, onclick) => add('button', { textContent, onclick });
const [list, cart, status, input] = ['ol', 'aside', 'output', 'input'].map((tag) => add(tag));

/** LangGraph's adapter asks with a custom event. */
let isAsked = false;

async function run(parameters) {
  [status.textContent, approve.hidden, isAsked] = ['running', true, false];
  let ending = 'lost';
  const subscriber = {
    onMessagesChanged({ messages }) {
      const items = messages.filter(({ content }) => content);
      const item = ({ content }) =>
        Object.assign(document.createElement('li'), { textContent: content });
      list.replaceChildren(...items.map(item));
    },
    onStateChanged: ({ state }) => void (cart.textContent = state.items?.join()),
    onCustomEvent: ({ event }) => void (isAsked ||= event.name === 'on_interrupt'),
    onRunFinishedEvent: ({ outcome }) => void (ending = outcome),
    onRunErrorEvent: ({ event }) => void (ending = event.code),
  };
  await agent.runAgent(parameters, subscriber).catch(console.error);
  approve.hidden = !isAsked && agent.pendingInterrupts.length === 0;
  status.textContent = approve.hidden ? ending : 'waiting';
}

button('Send', () => {
  agent.addMessage({ id: crypto.randomUUID(), role: 'user', content: input.value });
  void run();
});
button('Stop', () =>
  fetch(`${server}/v1/sessions/${threadId}/cancel`, { method: 'POST', headers }),
);
button('Regenerate', () => {
  const last = agent.messages.findLastIndex(({ role }) => role === 'user');
  agent.setMessages(agent.messages.slice(0, last + 1));
  void run();
});
const approve = button('Approve', () => {
  const payload = { approved: true };
  const entry = ({ id }) => ({ interruptId: id, status: 'resolved', payload });
  const resume = agent.pendingInterrupts.map(entry);
  void run(isAsked ? { forwardedProps: { command: { resume: payload } } } : { resume });
});
void run();
