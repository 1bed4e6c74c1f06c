import { randomUUID } from 'node:crypto';

import { findChromium, findRunstream, lastText } from '@runstream/testkit';
import { beforeEach, describe, expect, test } from 'vitest';

import { browsing, bundle, sampleWith, show, until } from './browsing.js';

describe.skipIf(!findRunstream() || !findChromium())("a page with a user's token", () => {
  const { site, tabs } = browsing();
  let user, backend;
  beforeEach(() => {
    [user, backend] = [randomUUID(), site.client()];
    site.model.respond = () => ['Yes.'];
  });

  const mint = async (options) =>
    (await backend.tokens.create({ user, agents: ['default'], ...options })).token;
  const create = async (id) => (await backend.sessions.create({ agent: 'default', user, id })).id;

  async function open(hook, argument, options = { mint }, server = site.server) {
    const [page] = await tabs(1, server, options);
    await show(page, hook, argument);
    await until(page, () => window.view?.loading === false);
    return page;
  }

  const sees = (page, read) => expect.poll(() => page.evaluate(read), { timeout: 15_000 });
  const titles = (page) => sees(page, () => window.view.sessions.map(({ title }) => title));
  const call = (page, name, ...args) =>
    page.evaluate(([command, all]) => window.view[command](...all), [name, args]);

  test('makes, searches, renames and deletes its chats', async () => {
    await backend.sessions.create({ agent: 'default', user: `not ${user}` });
    const page = await open('useSessions', { agent: 'default' });
    const first = await call(page, 'create', { metadata: { pinned: true } });
    expect(first).toMatchObject({ user, metadata: { pinned: true } });
    await titles(page).toEqual([null]);
    await call(page, 'rename', first.id, 'Bills');
    const second = await call(page, 'create');
    await titles(page).toEqual([null, 'Bills']);

    await (await backend.sessions.stream(second.id, { message: 'A trip to Oslo' })).wait();
    await page.evaluate(() => dispatchEvent(new Event('focus')));
    await titles(page).toEqual(['A trip to Oslo', 'Bills']);
    await show(page, 'useSessions', { agent: 'default', q: ' oslo ' });
    await titles(page).toEqual(['A trip to Oslo']);
    await call(page, 'remove', second.id);
    await titles(page).toEqual([]);
    await show(page, 'useSessions', { agent: 'default', q: ' ' });
    await titles(page).toEqual(['Bills']);
  });

  test('reads a long list in pages, and keeps them through a change', async () => {
    const ids = Array.from({ length: 120 }, (_, at) => `${user}.${at}`);
    for (const id of ids) await create(id);
    const page = await open('useSessions');
    const shown = () => sees(page, () => [window.view.sessions.length, window.view.hasMore]);
    await shown().toEqual([50, true]);
    await call(page, 'loadMore');
    await shown().toEqual([100, true]);
    await call(page, 'remove', ids.pop());
    await call(page, 'loadMore');
    await shown().toEqual([119, false]);
    await sees(page, () => window.view.sessions.map(({ id }) => id)).toEqual(ids.reverse());
  });

  test('outlasts an outage, and says why a list is refused', async () => {
    const proxy = await site.proxy();
    const page = await open('useSessions', undefined, { mint }, proxy);
    proxy.fault = () => ({ status: 503 });
    await create();
    const before = proxy.requests.length;
    const refreshed = call(page, 'refresh');
    await expect.poll(() => proxy.requests.length).toBeGreaterThan(before + 7);
    proxy.fault = () => undefined;
    await refreshed;
    await titles(page).toEqual([null]);

    await show(page, 'useSessions', { q: Array.from({ length: 40 }, (_, at) => at).join(' ') });
    await sees(page, () => window.view.error?.code).toBe('invalid_request');
  });

  test('goes on with a new token when its own has expired', async () => {
    const minted = [];
    const short = async () => minted[minted.push(await mint({ expiresIn: 2 })) - 1];
    const id = await create();
    const [list, chat] = [
      await open('useSessions', undefined, { mint: short }),
      await open('useSession', id, { mint: short }),
    ];
    const { sessions } = site.client({ token: minted.at(-1) });
    const refusal = () => sessions.list().catch((error) => error.code);
    await expect.poll(refusal, { timeout: 15_000 }).toBe('token_expired');

    await call(list, 'rename', id, 'Later');
    await titles(list).toEqual(['Later']);
    await call(chat, 'send', 'Hello');
    await sees(chat, () => window.view.turns.map((it) => it.transcript.output)).toEqual(['Yes.']);
  });

  const tokens = {
    "the user's token": () => ({ mint }),
    "the session's token": (sessionId) => ({
      mint: async () => (await backend.tokens.create({ sessionId })).token,
    }),
    'a key': () => ({}),
  };
  test.each(Object.keys(tokens))('sends files and streams with %s', async (kind) => {
    const id = await create();
    const page = await open('useSession', id, tokens[kind](id));
    await page.evaluate(async () => {
      const stream = new Blob(['Eggs']).stream();
      const upload = await window.client.files.upload(stream, { name: 'second.txt' });
      await window.view.send('Buy', { files: [new File(['Milk'], 'first.txt'), upload] });
    });
    await sees(page, () => window.view.turns[0]?.transcript.output).toBe('Yes.');
    expect(lastText(site.model.requests.at(-1))).toMatch(/^Buy.*Milk.*Eggs/s);
    await sees(page, () => window.view.turns[0].transcript.items[0]).toMatchObject({
      text: 'Buy',
      documents: [{ name: 'first.txt' }, { name: 'second.txt' }],
    });
  });

  test("has the manual's list of chats", async () => {
    const content = await bundle(`${sampleWith('function Chats(')}
      import { createRoot } from 'react-dom/client';
      import { Runstream } from '../src/index.js';
      const client = new Runstream({ ...window.settings, token: window.mint });
      const onOpen = (id) => (window.opened = id);
      createRoot(document.body).render(<Chats client={client} onOpen={onOpen} />);`);
    const [page] = await tabs(1, site.server, { mint });
    await page.addScriptTag({ content, type: 'module' });
    await page.getByText('New chat').click();
    await page.getByText('Untitled').waitFor();
    const [{ id }] = (await backend.sessions.list({ user })).data;
    await sees(page, () => window.opened).toBe(id);
    await page.getByText('Delete').click();
    await page.getByText('Untitled').waitFor({ state: 'detached' });
  });

  test("has the manual's uploads, which show their progress and go with the message", async () => {
    const id = await create();
    const content = await bundle(`${sampleWith('function Attach(')}
      import { createRoot } from 'react-dom/client';
      import { Runstream } from '../src/index.js';
      const client = new Runstream({ ...window.settings, token: window.mint });
      const send = (message, options) => client.sessions.send('${id}', { message, ...options });
      window.client = client;
      createRoot(document.body).render(<Attach client={client} send={send} />);`);
    const [page] = await tabs(1, site.server, { mint });
    await page.addScriptTag({ content, type: 'module' });
    await page
      .locator('input')
      .setInputFiles({ name: 'list.txt', mimeType: 'text/plain', buffer: Buffer.from('Milk') });
    await page.locator('progress[value="4"]').waitFor();
    await page.getByText('Send').click();
    await page.getByText('list.txt').waitFor({ state: 'detached' });
    await expect
      .poll(() => JSON.stringify(site.model.requests.at(-1)), { timeout: 15_000 })
      .toContain('Milk');

    const heard = await page.evaluate(async () => {
      const sent = [];
      await window.client.files.upload(new File(['Milk'], 'a'), {
        onProgress: (bytes) => sent.push(bytes),
      });
      return sent;
    });
    expect(heard.at(-1)).toBe(4);
  });

  test('keeps the attachments of a message that is edited, unless it is given others', async () => {
    const id = await create();
    const files = [await backend.files.upload(new File(['Milk'], 'list.txt'), { user })];
    const run = await (await backend.sessions.stream(id, { message: 'One', files })).wait();
    const page = await open('useSession', id);
    const prompt = () =>
      sees(page, () => {
        const [{ text, documents } = {}] = window.view.turns[0].transcript.items;
        return [text, documents?.map(({ name }) => name)];
      });
    await prompt().toEqual(['One', ['list.txt']]);
    const edited = await call(page, 'edit', run.id, 'Two');
    await prompt().toEqual(['Two', ['list.txt']]);
    await call(page, 'edit', edited.id, 'Three', { files: [] });
    await prompt().toEqual(['Three', []]);
  });

  test('forks a chat', async () => {
    const id = await create();
    await (await backend.sessions.stream(id, { message: 'One' })).wait();
    const page = await open('useSession', id);
    const fork = await call(page, 'fork');
    expect(fork.user).toBe(user);
    await show(page, 'useSession', fork.id);
    await sees(page, () => window.view.session?.id).toBe(fork.id);
    await sees(page, () => window.view.turns.map((it) => it.transcript.output)).toEqual(['Yes.']);
  });
});
