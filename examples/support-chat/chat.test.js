import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';

import {
  findChromium,
  findRunstream,
  gate,
  lastText,
  launchChromium,
  listen,
  startModel,
  startServer,
} from '@runstream/testkit';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';

import { backend } from './backend.js';
import { Shop } from './shop.js';

describe.skipIf(!findRunstream() || !findChromium())('the support chat', () => {
  const shop = new Shop();
  let model, site, server, browser;

  beforeAll(async () => {
    const http = createServer();
    [model, site, browser] = await Promise.all([startModel(), listen(http), launchChromium()]);
    const shipped = await readFile(new URL('runstream.toml', import.meta.url), 'utf8');
    const config = shipped.replaceAll('http://127.0.0.1:3000', site.url);
    const toolSecret = `whsec_${btoa('a secret that is only for this test')}`;
    const env = { TOOL_SECRET: toolSecret };
    server = await startServer({ config, model, env, flags: ['--model', 'mock:m'] });
    const { url: runstreamUrl, apiKey } = server;
    http.on('request', await backend({ runstreamUrl, apiKey, toolSecret, shop }));
  });
  afterAll(() => Promise.all([browser, server, site, model].map((part) => part?.close())));

  /** A tab of a new customer, or another tab of the same one. */
  async function open(beside) {
    const context = beside?.context() ?? (await browser.newContext());
    if (!beside) onTestFinished(() => context.close());
    const page = await context.newPage();
    await page.goto(site.url);
    return page;
  }

  async function say(page, text) {
    await page.getByLabel('Message').fill(text);
    await page.keyboard.press('Enter');
  }

  const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
  const shows = (page, lines) =>
    expect
      .poll(() => page.locator('[role=log] p').allTextContents(), { timeout: 10_000 })
      .toEqual(lines);

  test('a reload in mid-answer loses and repeats nothing, and markup stays text', async () => {
    const [rest, markup] = [gate(), '<img src=x onerror="document.title=1">'];
    model.script(['Void', { cut: true }], ['One ', 'two ', rest, markup]);
    const page = await open();
    await say(page, 'Count');
    await shows(page, ['Count', 'One two ']);
    await page.reload();
    await shows(page, ['Count', 'One two ']);
    rest.open();
    await shows(page, ['Count', `One two ${markup}`]);
    expect(await page.locator('img').count()).toBe(0);
  });

  test('Stop hangs up on the model, and the chat goes on', async () => {
    model.script(['Well', gate()], ['Yes?']);
    const page = await open();
    await say(page, 'Ramble');
    await shows(page, ['Ramble', 'Well']);
    await page.reload();
    await press(page, 'Stop');
    await shows(page, ['Ramble', 'Well', 'Stopped.']);
    expect(await model.requests.at(-1).closed).toBe(false);
    expect(await page.getByRole('button', { name: 'Stop' }).count()).toBe(0);
    await say(page, 'Hello');
    await shows(page, ['Ramble', 'Well', 'Stopped.', 'Hello', 'Yes?']);
  });

  test('a refund waits for approval from any tab, and goes to the customer in `context`', async () => {
    const refund = { call: 'refund', args: { order: 'A-1001', customerId: 'someone-else' } };
    model.script([{ call: 'list_orders' }], [refund], ['Done.']);
    const first = await open();
    const second = await open(first);
    await say(first, 'Refund the kettle');
    await second.getByText('Refund order A-1001?').waitFor();
    expect(lastText(model.requests.at(-1), 'tool')).toContain('Kettle');
    expect(shop.refunds).toEqual([]);

    await press(second, 'Refund');
    await shows(first, ['Refund the kettle', 'Refunded $40 for the Kettle.', 'Done.']);
    expect(await first.locator('fieldset').count()).toBe(0);
    const { sessionId } = await (await first.request.post(`${site.url}/api/chat`)).json();
    const customerId = sessionId.replace('support-', '');
    expect(shop.refunds.splice(0)).toEqual([{ customerId, order: 'A-1001' }]);
    expect(JSON.stringify(model.requests)).not.toContain(customerId);
  });

  test('a refund that is denied, or not signed by the server, does not happen', async () => {
    model.script([{ call: 'refund', args: { order: 'A-1002' } }], ['Kept.']);
    const page = await open();
    await say(page, 'Refund the teapot');
    await press(page, 'Keep it');
    await shows(page, ['Refund the teapot', 'The user refused this call.', 'Kept.']);

    const data = { arguments: { order: 'A-1002' }, context: { customerId: 'anyone' } };
    expect((await page.request.post(`${site.url}/tools/refund`, { data })).status()).toBe(401);
    expect(shop.refunds).toEqual([]);
  });
});
