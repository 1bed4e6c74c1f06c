import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';

import {
  findChromium,
  findRunstream,
  gate,
  lastText,
  launchChromium,
  listen,
  samplesOf,
} from '@runstream/testkit';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';

import { QUICK, seeded, serving, words, write } from './support.js';

describe.skipIf(!findRunstream() || !findChromium())('in Chromium', () => {
  let pages, browser;
  beforeAll(async () => {
    const entryPoints = [fileURLToPath(new URL('page.js', import.meta.url))];
    const [{ text }] = (await build({ entryPoints, bundle: true, write: false })).outputFiles;
    const server = createServer(({ url }, response) => {
      response.setHeader('content-type', url === '/' ? 'text/html' : 'text/javascript');
      response.end(url === '/' ? '<body><script src="page.js"></script>' : text);
    });
    [pages, browser] = await Promise.all([listen(server), launchChromium()]);
  });
  afterAll(() => Promise.all([pages?.close(), browser?.close()]));
  const site = serving(() => `allowed_origins = ["${pages.url}"]\nheartbeat = "500ms"`);

  /** Tabs of one browser profile, each with a client of `server`. */
  async function tabs(count, server, { mint, ...options } = {}) {
    const context = await browser.newContext();
    onTestFinished(() => context.close());
    if (mint) await context.exposeFunction('mint', mint);
    const settings = { baseUrl: server.url, apiKey: mint ? undefined : site.server.apiKey };
    const open = async () => {
      const page = await context.newPage();
      await page.goto(pages.url);
      await page.evaluate((all) => window.connect(all), { ...settings, ...QUICK, ...options });
      return page;
    };
    return Promise.all(Array.from({ length: count }, open));
  }

  const start = async () =>
    (await site.client().agents.execute('default', { task: 'Go' })).executionId;
  const watch = (page, id) => page.evaluate((run) => window.watch(run), id);
  const logs = (page) => page.evaluate(() => window.logs());
  const show = (page, hook, id) => page.evaluate((all) => window.show(...all), [hook, id]);
  const until = (page, check, value) => page.waitForFunction(check, value, { polling: 20 });
  const count = (proxy, kind) => proxy.requests.filter((request) => request.kind === kind).length;

  test('ten tabs all stream and can still send, with WebSockets and without', async () => {
    const proxy = await site.proxy();
    const all = await tabs(10, proxy, { pollIntervalMs: 200 });
    async function transportsForOneRun() {
      site.model.script([write('tabs.txt')], words(20));
      const id = await start();
      const transports = await Promise.all(all.map((page) => watch(page, id)));
      await until(all[9], () => window.watched.at(-1).events.at(-1)?.pending);
      await all[9].evaluate(() => {
        const { stream, events } = window.watched.at(-1);
        return stream.approve(events.at(-1).pending[0].call_id);
      });
      for (const page of all)
        expect((await logs(page)).at(-1)).toEqual(await site.server.events(id));
      return transports.sort();
    }

    expect(await transportsForOneRun()).toEqual(Array(10).fill('websocket'));
    proxy.fault = ({ kind }) => (kind === 'websocket' ? { status: 400 } : undefined);
    expect(await transportsForOneRun()).toEqual([
      ...Array(7).fill('poll'),
      ...Array(3).fill('sse'),
    ]);
    expect(proxy.requests.filter(({ line }) => line.includes(site.server.apiKey))).toEqual([]);
  }, 60_000);

  test('thirty runs share one WebSocket, and one run can be watched twice', async () => {
    const held = gate();
    site.model.respond = () => ['A', held, 'B'];
    const proxy = await site.proxy();
    const [page] = await tabs(1, proxy);
    const ids = await Promise.all(Array.from({ length: 30 }, start));
    await page.evaluate((all) => Promise.all(all.map(window.watch)), ids);
    expect(proxy.requests.map(({ kind }) => kind)).toEqual(['websocket']);
    await watch(page, ids[0]);
    await expect(watch(page, 'run_missing')).rejects.toThrow('run_missing');
    await page.evaluate(() => void window.watched.pop());
    held.open();
    const heard = await logs(page);
    expect(heard).toEqual(await Promise.all([...ids, ids[0]].map(site.server.events)));
  });

  test('a WebSocket that is cut, stalls, and outlives its token and server loses nothing', async () => {
    const [second, third] = [gate(), gate()];
    site.model.script([...words(30), second, ...words(30), third], words(30));
    const executionId = await start();
    let expiresIn = 60;
    const mint = async () => (await site.client().tokens.create({ executionId, expiresIn })).token;
    const random = seeded(7);
    const faults = [
      ...Array.from({ length: 3 }, () => ({ cutAfter: 900 + random(2000) })),
      { stallAfter: 900 },
    ];
    const proxy = await site.proxy(({ kind }) => (kind === 'websocket' ? faults.shift() : {}));
    const [page] = await tabs(1, proxy, { mint });
    await watch(page, executionId);
    second.open();
    await until(page, () => window.watched[0].events.length === 62);
    expect(count(proxy, 'websocket')).toBe(5);

    expiresIn = 1;
    proxy.dropAll();
    await expect.poll(() => count(proxy, 'websocket'), { timeout: 10_000 }).toBeGreaterThan(6);
    expiresIn = 60;
    await site.server.restart();
    expect(await logs(page)).toEqual([await site.server.events(executionId)]);
  });

  test('a page from an origin that is not allowed is told where to look', async () => {
    const [page] = await tabs(1, site.server);
    await page.goto(pages.url.replace('127.0.0.1', 'localhost'));
    await page.evaluate((all) => window.connect(all), { baseUrl: site.server.url, ...QUICK });
    const listed = page.evaluate(() => window.client.agents.list());
    await expect(listed).rejects.toThrow('`allowed_origins` has http://localhost:');
  });

  describe('with a run of 100,000 events', () => {
    const held = gate();
    let id;
    beforeAll(async () => {
      site.model.script([...Array(100_000).fill('ab'), held]);
      id = await start();
    });

    test('`useExecution` catches up in few renders, and lets go when unmounted', async () => {
      const [page] = await tabs(1, site.server);
      await show(page, 'useExecution', id);
      await until(page, () => window.view?.transcript.items[1]?.text.length === 200_000);
      expect(await page.evaluate(() => window.view.transcript.lastSeq)).toBe(100_002);
      expect(await page.evaluate(() => window.renders)).toBeLessThan(5000);

      await show(page, undefined);
      const headers = { authorization: `Bearer ${site.server.apiKey}` };
      const metrics = async () => (await fetch(`${site.server.url}/metrics`, { headers })).text();
      await expect.poll(metrics, { timeout: 10_000 }).toContain('runstream_readers 0');
    });

    test('a loop that stands still is unsubscribed, and later misses nothing', async () => {
      const [page] = await tabs(1, site.server);
      held.open();
      const seen = await page.evaluate(async (run) => {
        const { send } = WebSocket.prototype;
        const unsubscribed = new Promise((resolve) => {
          WebSocket.prototype.send = function (text) {
            if (text.includes('unsubscribe')) resolve();
            send.call(this, text);
          };
        });
        const seqs = [];
        for await (const { seq } of window.client.agents.streamExecution(run)) {
          if (seqs.push(seq) === 1) await unsubscribed;
        }
        return seqs.filter((seq, index) => seq === index + 1).length;
      }, id);
      expect(seen).toBe(100_005);
    });
  });

  test('`useSession` pages back, and finds all that was sent while it was cut off', async () => {
    site.model.respond = (request) => [lastText(request)];
    const client = site.client();
    const { id } = await client.sessions.create({ agent: 'default' });
    const said = [];
    async function say(times) {
      for (let time = 0; time < times; time++) {
        await client.sessions.send(id, { message: String(said.push(`${said.length + 1}`)) });
      }
    }
    const proxy = await site.proxy();
    const [page] = await tabs(1, proxy);
    const outputs = () => page.evaluate(() => window.view.turns.map((it) => it.transcript.output));
    const shows = (all) => expect.poll(outputs, { timeout: 10_000 }).toEqual(all);

    await say(22);
    await show(page, 'useSession', id);
    await until(page, () => window.view?.hasOlder);
    await shows(said.slice(2));
    await page.evaluate(() => window.view.loadOlder());
    await shows(said);

    proxy.fault = () => ({ status: 503 });
    await until(page, () => window.view.connection?.connected === false);
    await say(23);
    proxy.fault = () => undefined;
    await shows(said);
    await until(page, () => !window.view.busy && !window.view.connection && !window.view.hasOlder);
  });

  test('`useSession` shows a queued message, and a refusal', async () => {
    site.model.script(['Busy', gate()], ['Next.']);
    const { id } = await site.client().sessions.create({ agent: 'default' });
    const [page] = await tabs(1, site.server);
    await show(page, 'useSession', id);
    await until(page, () => window.view?.loading === false);
    await page.evaluate(() => window.view.send('One').then(() => window.view.send('Two')));
    await until(
      page,
      () =>
        window.view.turns[0]?.transcript.items[1]?.text &&
        window.view.turns[1]?.queuedMessage === 'Two',
    );
    await page.evaluate(() => window.view.stop());
    await until(
      page,
      () => !window.view.busy && window.view.turns[1].transcript.output === 'Next.',
    );

    await show(page, 'useSession', 'ses_missing');
    await until(page, () => window.view.error?.code === 'session_not_found');
  });

  test("the manual's chat component sends a message and shows the answer", async () => {
    const contents = `${samplesOf('typescript.md').at(-1)}
      import { createRoot } from 'react-dom/client';
      import { Runstream } from './src/index.js';
      window.mount = ([options, id]) =>
        createRoot(document.body).render(<Chat client={new Runstream(options)} sessionId={id} />);`;
    const { outputFiles } = await build({
      stdin: { contents, loader: 'jsx', resolveDir: fileURLToPath(new URL('..', import.meta.url)) },
      alias: { '@runstream/sdk/react': fileURLToPath(new URL('../src/react', import.meta.url)) },
      jsx: 'automatic',
      bundle: true,
      write: false,
    });
    const [page] = await tabs(1, site.server);
    await page.addScriptTag({ content: outputFiles[0].text });
    const { id } = await site.client().sessions.create({ agent: 'default' });
    const options = { baseUrl: site.server.url, apiKey: site.server.apiKey };
    await page.evaluate((all) => window.mount(all), [options, id]);
    site.model.script(['Hi ', 'there.']);
    await page.getByText('Say hello').click();
    await page.getByText('Hi there.').waitFor();
    expect(await page.locator('p').allTextContents()).toEqual(['Hello', 'Hi there.']);
  });
});
