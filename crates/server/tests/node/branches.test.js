// Whatever a page does to its history, the model is given what the page shows.

import { randomUUID } from 'node:crypto';

import { HttpAgent } from '@ag-ui/client';
import { gate } from '@runstream/testkit';
import { DefaultChatTransport } from 'ai';
import { describe, expect, test } from 'vitest';

import { Chat, expectStored } from './chat.js';
import { noServer, READ, REFUSED, until, useSite } from './support.js';

function useBranches() {
  const site = useSite();
  /** The model answers `a` with `A`. */
  const echo = () => {
    site.model.respond = ({ messages }) => [messages.at(-1).content.toUpperCase()];
  };
  const seen = () =>
    site
      .seen()
      .map(({ role, content }) => (role === 'tool' ? 'result' : content || 'call'))
      .join(' ');
  async function session(credential) {
    echo();
    if (credential === 'key') return { id: randomUUID(), headers: site.headers };
    const { id } = await site.call('/v1/sessions', { agent: 'default' });
    const { token } = await site.call('/v1/tokens', { session_id: id });
    return { id, headers: { authorization: `Bearer ${token}` } };
  }
  return { site, echo, seen, session };
}

describe.skipIf(noServer).each(['key', 'token'])('the AI SDK, with a %s', (credential) => {
  const { site, echo, seen, session } = useBranches();
  const ROUTE = '/v1/agents/default/chat';

  async function open(texts, options) {
    const { id, headers } = await session(credential);
    const transport = new DefaultChatTransport({
      api: site.server.url + ROUTE,
      headers,
      ...options,
    });
    const chat = new Chat({ id, transport });
    chat.reloaded = async () =>
      new Chat({ id, transport, messages: (await site.call(`${ROUTE}/${id}/messages`)).data });
    for (const text of texts) await chat.sendMessage({ text });
    return chat;
  }

  const regenerate = (at) => (chat) => chat.regenerate({ messageId: chat.messages[at].id });
  const edit = (at) => (chat) => chat.sendMessage({ text: 'x', messageId: chat.messages[at].id });
  const CHANGES = [
    ['regenerating the last answer', (chat) => chat.regenerate(), 'a A b B c'],
    ['regenerating an earlier answer', regenerate(3), 'a A b'],
    ['regenerating from a user message', regenerate(2), 'a A b'],
    ['regenerating the first answer', regenerate(1), 'a'],
    ['editing a message', edit(2), 'a A x'],
    ['editing the first message', edit(0), 'x'],
  ];

  describe.each([false, true])('reloaded: %s', (isReloaded) => {
    test.each(CHANGES)('%s makes a branch', async (_, change, expected) => {
      const first = await open(['a', 'b', 'c']);
      const chat = isReloaded ? await first.reloaded() : first;
      await change(chat);
      expect([chat.error, seen()]).toEqual([undefined, expected]);
      await expectStored(site, chat);
      await chat.regenerate();
      expect(seen()).toBe(expected);
      await chat.sendMessage({ text: 'z' });
      expect(seen()).toBe(`${expected} ${expected.at(-1).toUpperCase()} z`);
      await expectStored(site, chat);
    });
  });

  test('a page goes back to an earlier branch, and drops a turn', async () => {
    const chat = await open(['a', 'b', 'c']);
    const earlier = chat.messages;
    await edit(0)(chat);
    chat.messages = earlier;
    await chat.sendMessage({ text: 'd' });
    expect(seen()).toBe('a A b B c C d');
    chat.messages = chat.messages.toSpliced(2, 2);
    await chat.sendMessage({ text: 'e' });
    expect(seen()).toBe('a A c C d D e');
  });

  test('a message that failed stays in the history after a reload', async () => {
    const first = await open(['a']);
    site.model.script([REFUSED], ['C']);
    await first.sendMessage({ text: 'b' });
    await (await first.reloaded()).sendMessage({ text: 'c' });
    expect(seen()).toMatch(/^a A b\s+c$/);
  });

  test('regenerating rejoins an answer that goes on, but not one that was cancelled', async () => {
    const [chat, rest] = [await open(['a']), gate()];
    const leave = async (text) => {
      void chat.sendMessage({ text });
      await chat.says('Slow');
      await chat.stop();
    };
    site.model.script(['Slow', rest, 'ly.']);
    await leave('b');
    const rejoining = chat.regenerate();
    await until(() => chat.status === 'streaming');
    rest.open();
    await rejoining;
    expect(chat.parts).toMatchObject([{ text: 'Slowly.' }]);

    site.model.script(['Slow', gate()], ['Again.']);
    await leave('c');
    await site.call(`/v1/sessions/${chat.id}/cancel`, {});
    await chat.regenerate();
    expect([seen(), chat.parts[0].text]).toEqual(['a A b Slowly. c', 'Again.']);
  });

  test('an edit stops the answer that it replaces', async () => {
    const chat = await open(['a']);
    site.model.script(['Slow', gate()]);
    void chat.sendMessage({ text: 'b' });
    await chat.says('Slow');
    await chat.stop();
    echo();
    await edit(2)(chat);
    expect(seen()).toBe('a A x');
    await expectStored(site, chat);
  });

  const sending = (part) => ({
    prepareSendMessagesRequest: ({ id, messages, trigger, messageId }) => ({
      body: { id, trigger, messageId, ...part(messages) },
    }),
  });

  test('a transport that sends only the latest messages keeps the whole history', async () => {
    const recent = sending((messages) => ({ messages: messages.slice(-3) }));
    const chat = await open(['a', 'b', 'c', 'd'], recent);
    expect(seen()).toBe('a A b B c C d');
    await edit(4)(chat);
    expect(seen()).toBe('a A b B x');
  });

  test('a transport that sends one message branches where the ids tell the place', async () => {
    const last = sending((messages) => ({ message: messages.at(-1) }));
    const chat = await open(['a', 'b', 'c'], last);
    await chat.regenerate();
    expect(seen()).toBe('a A b B c');
    await regenerate(3)(chat);
    expect(seen()).toBe('a A b');
    await edit(2)(chat);
    expect(chat.error.message).toContain('`messages`');
    await edit(2)(await chat.reloaded());
    expect(seen()).toBe('a A x');
  });
});

describe.skipIf(noServer).each(['key', 'token'])('AG-UI, with a %s', (credential) => {
  const { site, echo, seen, session } = useBranches();

  async function say(agent, ...texts) {
    for (const content of texts) {
      agent.addMessage({ id: randomUUID(), role: 'user', content });
      await agent.runAgent();
    }
  }

  async function open(...texts) {
    const { id: threadId, headers } = await session(credential);
    const url = `${site.server.url}/v1/agents/default/ag-ui`;
    const agent = new HttpAgent({ url, headers, threadId });
    await say(agent, ...texts);
    return agent;
  }

  const edit = (at) => (all) => [...all.slice(0, at), { ...all[at], content: 'x' }];
  const drop = (at) => (all) => [...all.toSpliced(at, 2), { id: 'n', role: 'user', content: 'x' }];
  test.each([
    ['regenerating the last answer', (all) => all.slice(0, -1), 'a A b B c'],
    ['regenerating the first answer', (all) => all.slice(0, 1), 'a'],
    ['editing a message', edit(2), 'a A x'],
    ['editing the first message', edit(0), 'x'],
    ['dropping the last turn', drop(4), 'a A b B x'],
    ['dropping a turn in the middle', drop(2), 'a A c C x'],
    ['dropping the first turn', drop(0), 'b B c C x'],
  ])('%s makes a branch', async (_, change, expected) => {
    const agent = await open('a', 'b', 'c');
    agent.setMessages(change(agent.messages));
    await agent.runAgent();
    expect(seen()).toBe(expected);
    await say(agent, 'z');
    expect(seen()).toBe(`${expected} ${expected.at(-1).toUpperCase()} z`);
    expect((await site.call('/v1/runs')).data[0].title).toBe('z');
  });

  test('a page goes back to an earlier branch', async () => {
    const agent = await open('a', 'b');
    const earlier = agent.messages;
    agent.setMessages(edit(2)(earlier));
    await agent.runAgent();
    agent.setMessages(earlier);
    await agent.runAgent();
    expect(agent.messages.map(({ content }) => content)).toEqual(['a', 'A', 'b', 'B']);
    await say(agent, 'c');
    expect(seen()).toBe('a A b B c');
  });

  test('a turn after a dropped one keeps its calls, and the answer that the model gave', async () => {
    const agent = await open('a');
    site.model.script([READ], ['B']);
    await say(agent, 'b');
    echo();
    const kept = agent.messages.slice(2);
    agent.setMessages(kept.with(-1, { ...kept.at(-1), content: 'Changed' }));
    await say(agent, 'c');
    expect(seen()).toBe('b call result B c');
  });

  test('a turn that failed is dropped like any other', async () => {
    const agent = await open('a');
    site.model.script([REFUSED]);
    await say(agent, 'b');
    echo();
    agent.setMessages(agent.messages.slice(0, 2));
    await say(agent, 'c');
    expect(seen()).toBe('a A c');
  });

  test('a page that starts empty and rejoins keeps the whole history', async () => {
    const agent = await open('a', 'b');
    agent.setMessages([]);
    await agent.runAgent();
    await say(agent, 'c');
    expect(seen()).toBe('a A b B c');
  });

  test("another thread's answers are not read from their logs", async () => {
    const [other, agent] = [await open('secret'), await open('a')];
    agent.addMessage({ ...other.messages.at(-1), content: 'Copied' });
    await say(agent, 'b');
    expect(seen()).toBe('a A b');
  });
});
