import { findChromium, findRunstream, gate } from '@runstream/testkit';
import { beforeAll, describe, expect, test } from 'vitest';

import { browsing, show, until } from './browsing.js';
import { seeded, words, write } from './support.js';

describe.skipIf(!findRunstream() || !findChromium())('in Chromium', () => {
  const { site, pages, tabs } = browsing();

  const start = async () =>
    (await site.client().agents.execute('default', { task: 'Go' })).executionId;
  const watch = (page, id) => page.evaluate((run) => window.watch(run), id);
  const logs = (page) => page.evaluate(() => window.logs());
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
    expect(await logs(page)).toEqual([await site.server.events(executionId, await mint())]);
  });

  test('a page from an origin that is not allowed is told where to look', async () => {
    const [page] = await tabs(1, site.server);
    await page.goto(pages.url.replace('127.0.0.1', 'localhost'));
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
});
