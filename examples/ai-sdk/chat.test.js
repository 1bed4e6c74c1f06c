import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';

import {
  findChromium,
  findRunstream,
  gate,
  launchChromium,
  listen,
  startServer,
} from '@runstream/testkit';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';

import { app } from './app.js';
import { mockModel, STORY } from './mock-model.js';

const OPENING = 'I am a slow mock model.';
const ASKS = 'Refund order A-17?';
const REFUNDED = ['Receipt: $25 for order A-17', 'It is on its way.'];

describe.skipIf(!findRunstream() || !findChromium())('the AI SDK app behind Runstream', () => {
  let site, server, browser;
  /** The route's requests, each with a promise of whether it was answered to its end. */
  let requests;
  let refunds;
  /** The story waits for this after its opening. */
  let rest;

  beforeAll(async () => {
    const http = createServer();
    [site, browser] = await Promise.all([listen(http), launchChromium()]);
    const shipped = await readFile(new URL('runstream.toml', import.meta.url), 'utf8');
    const config = shipped.replaceAll('http://127.0.0.1:3000', site.url);
    server = await startServer({ config, apiKey: null });
    const model = mockModel((count) => count === OPENING.split(' ').length && rest);
    const refund = (order) => refunds.push(order) && 25;
    http.on('request', await app({ runstreamUrl: server.url, model, refund }));
    http.on('request', (request, response) => {
      if (request.method !== 'POST') return;
      request.ended = once(response, 'close').then(() => response.writableEnded);
      requests.push(request);
    });
  });
  beforeEach(() => {
    [requests, refunds, rest] = [[], [], gate()];
  });
  afterAll(() => Promise.all([browser, server, site].map((part) => part?.close())));

  async function open(url = site.url) {
    const page = await browser.newPage();
    onTestFinished(() => page.close());
    await page.goto(url);
    return page;
  }

  const press = (page, name) => page.getByRole('button', { name }).click();

  async function say(page, text) {
    await page.getByLabel('Message').fill(text);
    await press(page, 'Send');
  }

  const shows = (page, lines, isBusy = false) =>
    expect
      .poll(() => page.locator(`[aria-busy=${isBusy}] p`).allTextContents(), { timeout: 15_000 })
      .toEqual(lines);

  const textsSent = () =>
    requests.at(-1).body.messages.map(({ parts }) => parts.map((part) => part.text).join(''));

  async function inMidAnswer() {
    const page = await open();
    await say(page, 'Hello');
    await shows(page, ['Hello', OPENING], true);
    return page;
  }

  test('a reload and a second tab join an answer, which is asked for once', async () => {
    const page = await inMidAnswer();
    await page.reload();
    const tabs = [page, await open(page.url())];
    for (const tab of tabs) await shows(tab, ['Hello', OPENING], true);
    rest.open();
    for (const tab of tabs) await shows(tab, ['Hello', STORY]);
    await page.reload();
    await shows(page, ['Hello', STORY]);
    expect(requests).toHaveLength(1);
  });

  test('an approval survives a reload and a restart, and two tabs that give it refund once', async () => {
    const page = await open();
    await say(page, 'A refund, please');
    await shows(page, ['A refund, please', ASKS]);
    await server.restart();
    await page.reload();
    const tabs = [page, await open(page.url())];
    for (const tab of tabs) await shows(tab, ['A refund, please', ASKS]);
    expect(refunds).toEqual([]);
    for (const tab of tabs) {
      await press(tab, 'Approve');
      await shows(tab, ['A refund, please', ...REFUNDED]);
    }
    await page.reload();
    await shows(page, ['A refund, please', ...REFUNDED]);
    expect(refunds).toEqual(['A-17']);
    expect(requests).toHaveLength(2);
  });

  test('a denial refunds nothing, and regenerating asks again', async () => {
    const page = await open();
    await say(page, 'A refund, please');
    await press(page, 'Deny');
    await shows(page, ['A refund, please', 'I left it.']);
    await press(page, 'Regenerate');
    await shows(page, ['A refund, please', ASKS]);
    expect(refunds).toEqual([]);
    expect(requests[2].body.trigger).toBe('regenerate-message');
    expect(textsSent()).toEqual(['A refund, please']);
    await press(page, 'Approve');
    await shows(page, ['A refund, please', ...REFUNDED]);
    await page.reload();
    await shows(page, ['A refund, please', ...REFUNDED]);
    expect(refunds).toEqual(['A-17']);
    expect(requests).toHaveLength(4);
  });

  test('Stop after a reload closes the request to the route, and keeps what was said', async () => {
    const page = await inMidAnswer();
    await page.reload();
    await shows(page, ['Hello', OPENING], true);
    await press(page, 'Stop');
    expect(await requests[0].ended).toBe(false);
    await shows(page, ['Hello', OPENING]);
    rest.open();
    await page.reload();
    await shows(page, ['Hello', OPENING]);
    await say(page, 'Go on');
    await shows(page, ['Hello', OPENING, 'Go on', STORY]);
    expect(textsSent()).toEqual(['Hello', OPENING, 'Go on']);
    expect(requests).toHaveLength(2);
  });

  test('after kill -9 in mid-answer the route has had one request, and the chat goes on', async () => {
    const page = await inMidAnswer();
    await server.restart('SIGKILL');
    await page.reload();
    await page.getByRole('alert').waitFor();
    await shows(page, ['Hello', OPENING]);
    const { data } = await fetch(`${server.url}/v1/runs`).then((response) => response.json());
    expect(data[0]).toMatchObject({ status: 'failed', error: { code: 'interrupted' } });
    expect(requests).toHaveLength(1);
    rest.open();
    await say(page, 'Go on');
    await shows(page, ['Hello', OPENING, 'Go on', STORY]);
    expect(textsSent()).toEqual(['Hello', OPENING, 'Go on']);
    expect(requests).toHaveLength(2);
  });
});
