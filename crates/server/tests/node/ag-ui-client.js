// The official AG-UI client, as tests drive it.

import { randomUUID } from 'node:crypto';

import { HttpAgent } from '@ag-ui/client';

export class Client extends HttpAgent {
  /** Every event of its responses so far. */
  events = [];

  /** The client checks the order of the events itself, and rejects if it is wrong. */
  async go(parameters) {
    const first = this.events.length;
    await this.runAgent(parameters, { onEvent: ({ event }) => void this.events.push(event) });
    return this.events.slice(first);
  }

  say(content, parameters, id = randomUUID()) {
    this.addMessage({ id, role: 'user', content });
    return this.go(parameters);
  }

  resolve(payload) {
    const entry = ({ id }) => ({ interruptId: id, status: 'resolved', payload });
    return this.go({ resume: this.pendingInterrupts.map(entry) });
  }

  /** Drops all that follows the last user message. */
  takeBack() {
    const last = this.messages.findLastIndex(({ role }) => role === 'user');
    this.setMessages(this.messages.slice(0, last + 1));
  }

  /** A page that has just been opened on the same thread. */
  newTab() {
    return new Client({ url: this.url, headers: this.headers, threadId: this.threadId });
  }

  get said() {
    return this.messages.filter(({ content }) => content).map(({ content }) => content);
  }
}
