import { AbstractChat, validateUIMessages } from 'ai';
import { expect } from 'vitest';

import { until } from './support.js';

/** What `useChat` wraps, with a plain object for React's state. */
export class Chat extends AbstractChat {
  constructor({ messages = [], ...init }) {
    const state = {
      status: 'ready',
      messages,
      pushMessage: (message) => (state.messages = [...state.messages, message]),
      popMessage: () => state.messages.pop(),
      replaceMessage: (at, message) => (state.messages = state.messages.with(at, message)),
      snapshot: structuredClone,
    };
    super({ ...init, state });
  }

  get parts() {
    return this.lastMessage.parts.filter(({ type }) => type !== 'step-start');
  }

  says(text) {
    return until(() => this.lastMessage && this.parts.at(-1)?.text === text);
  }

  async endsWith(text) {
    await this.says(text);
    await until(() => this.status === 'ready');
  }
}

/** A page that loads now must see what the live one does. */
export async function expectStored(site, chat) {
  const plain = (messages) =>
    JSON.parse(JSON.stringify(messages), (key, value) => (key === 'id' ? undefined : value));
  const { data } = await site.call(`/v1/agents/default/chat/${chat.id}/messages`);
  expect(plain(await validateUIMessages({ messages: data }))).toEqual(plain(chat.messages));
}
