import { Chat } from '@ai-sdk/react';
import { findChromium, findRunstream, gate, samplesOf } from '@runstream/testkit';
import { describe, expect, test } from 'vitest';

import { loadChat, RunstreamChatTransport } from '../src/ai/index.js';
import { browsing, bundle } from './browsing.js';
import { serving } from './support.js';

const agent = 'default';
const eventually = (read) => expect.poll(read, { timeout: 10_000 });

async function statuses(site, sessionId) {
  const { data } = await site.client().executions.list({ sessionId });
  return data.map(({ status }) => status).reverse();
}

describe.skipIf(!findRunstream())("the AI SDK's `Chat`", () => {
  const site = serving();
  const create = async () => (await site.client().sessions.create({ agent })).id;
  const textOf = (message) => message?.parts.map(({ text }) => text ?? '').join('');
  const says = (chat, text) => eventually(() => textOf(chat.lastMessage)).toBe(text);

  async function open(id, client = site.client(), options = {}) {
    const transport = new RunstreamChatTransport(client, { agent, ...options });
    const messages = await loadChat(client, { agent, id });
    return { transport, chat: new Chat({ id, transport, messages }) };
  }

  test('stops the model, and not the message that follows at once', async () => {
    site.model.script(['Well', gate()], ['Yes?']);
    const sessionId = await create();
    const { token } = await site.client().tokens.create({ sessionId });
    const tokens = ['a-token-that-is-refused', token];
    const { chat } = await open(sessionId, site.client({ token: () => tokens.shift() }));
    void chat.sendMessage({ text: 'Ramble' });
    await says(chat, 'Well');
    const { closed } = site.model.requests.at(-1);
    await chat.stop();
    await chat.sendMessage({ text: 'Hello' });
    expect(await closed).toBe(false);
    expect(chat.messages.map(textOf)).toEqual(['Ramble', 'Well', 'Hello', 'Yes?']);
    expect(await statuses(site, sessionId)).toEqual(['cancelled', 'completed']);
  });

  test("begins a new chat with only a user's token", async () => {
    site.model.script(['Hi.']);
    const { token } = await site.client().tokens.create({ user: 'ann', agents: [agent] });
    const client = site.client({ token });
    await (await open('of-ann', client)).chat.sendMessage({ text: 'Hello' });
    expect((await open('of-ann', client)).chat.messages.map(textOf)).toEqual(['Hello', 'Hi.']);
    expect((await client.sessions.list()).data).toMatchObject([{ id: 'of-ann', user: 'ann' }]);
  });

  test('sends its fields with each request', async () => {
    site.model.script(['Hi.']);
    const { chat } = await open(await create(), site.client(), { body: () => ({ page: 'cart' }) });
    await chat.sendMessage({ text: 'Hello' }, { body: { selected: 2 } });
    const [started] = await site.server.events(chat.lastMessage.id);
    expect(started.options.fields).toEqual({ page: 'cart', selected: 2 });
  });

  test('stops a run whose request was still on its way', async () => {
    site.model.script([gate()]);
    const id = await create();
    const [sent, arrives] = [gate(), gate()];
    const slow = async (url, init) => {
      if (init.method === 'POST' && String(url).includes('/chat?')) {
        sent.open();
        await arrives;
      }
      return fetch(url, init);
    };
    const { chat } = await open(id, site.client({ fetch: slow }));
    void chat.sendMessage({ text: 'Ramble' });
    await sent;
    await chat.stop();
    expect(chat.status).toBe('ready');
    arrives.open();
    await eventually(() => statuses(site, id)).toEqual(['cancelled']);
  });

  test('leaves the run going when it is detached, or one resume replaces another', async () => {
    const rest = gate();
    site.model.script(['One ', rest, 'two']);
    const id = await create();
    const proxy = await site.proxy();
    const client = site.client({}, proxy);
    const first = await open(id, client);
    void first.chat.sendMessage({ text: 'Count' });
    await says(first.chat, 'One ');
    first.transport.detach();
    await first.chat.stop();

    const { chat } = await open(id, client);
    void chat.resumeStream();
    await eventually(() => chat.status).toBe('streaming');
    const resumed = chat.resumeStream();
    rest.open();
    await resumed;
    expect(chat.messages.map(textOf)).toEqual(['Count', 'One two']);
    expect(await statuses(site, id)).toEqual(['completed']);
    expect(proxy.requests.filter(({ line }) => line.includes('/cancel'))).toEqual([]);
  });

  test('reports a Stop that the server refuses', async () => {
    site.model.script(['Well', gate()]);
    const sessionId = await create();
    const { token } = await site.client().tokens.create({ sessionId, scopes: ['read', 'send'] });
    const refused = gate();
    const { chat } = await open(sessionId, site.client({ token }), { onStopError: refused.open });
    void chat.sendMessage({ text: 'Ramble' });
    await says(chat, 'Well');
    await chat.stop();
    expect(await refused).toMatchObject({ code: 'forbidden' });
  });
});

describe.skipIf(!findRunstream() || !findChromium())("the manual's `useChat`", () => {
  const { site, tabs } = browsing();

  test('goes on through an unmount and a reload, and stops on Stop', async () => {
    const [second, third] = [gate(), gate()];
    site.model.script(['One', second, ' two', third, ' three', gate()]);
    const content = await bundle(`
      import { StrictMode } from 'react';
      import { createRoot } from 'react-dom/client';
      import { Runstream } from '../src/index.js';
      const [client, id] = [new Runstream(window.settings), 'ai-chat'];
      ${samplesOf('typescript.md').at(-1)}
      window.root = createRoot(document.body);
      window.root.render(<StrictMode><AiChat /></StrictMode>);`);
    const [page] = await tabs(1, site.server);
    const load = async () => {
      await page.reload();
      await page.addScriptTag({ content, type: 'module' });
    };
    const shows = (text) =>
      eventually(() => page.locator('p').allTextContents()).toEqual(['Hello', text]);

    await load();
    await page.getByText('Say hello').click();
    await shows('One');
    await page.evaluate(() => window.root.unmount());
    await load();
    second.open();
    await shows('One two');
    await load();
    third.open();
    await shows('One two three');
    expect(await statuses(site, 'ai-chat')).toEqual(['running']);

    await page.getByText('Stop').click();
    expect(await site.model.requests.at(-1).closed).toBe(false);
    await eventually(() => statuses(site, 'ai-chat')).toEqual(['cancelled']);
  }, 60_000);
});
