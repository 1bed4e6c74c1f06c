import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';

import { Runstream } from '@runstream/sdk';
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
  let model, site, server, browser, staff;

  beforeAll(async () => {
    const http = createServer();
    [model, site, browser] = await Promise.all([startModel(), listen(http), launchChromium()]);
    const shipped = await readFile(new URL('runstream.toml', import.meta.url), 'utf8');
    const config = shipped
      .replaceAll(':3000', `:${new URL(site.url).port}`)
      .replace('runs = 200', 'runs = 3');
    const files = { 'help/returns.md': 'Within 30 days.' };
    server = await startServer({ config, model, files, flags: ['--model', 'mock:m'] });
    const { url: runstreamUrl, apiKey } = server;
    staff = new Runstream({ baseUrl: runstreamUrl, apiKey });
    http.on('request', await backend({ runstreamUrl, apiKey, shop }));
  });
  afterAll(() => Promise.all([browser, server, site, model].map((part) => part?.close())));

  /** A new customer's first chat, or the same chat in another tab. */
  async function open(beside) {
    const context = beside?.context() ?? (await browser.newContext());
    if (!beside) onTestFinished(() => context.close());
    const page = await context.newPage();
    await page.goto(beside?.url() ?? site.url);
    if (!beside) await newChat(page);
    return page;
  }

  async function newChat(page) {
    const before = page.url();
    await press(page, 'New chat');
    await page.waitForURL(({ href }) => href !== before);
    await page.getByRole('heading', { name: 'Support' }).waitFor();
  }

  const customerOf = async (page) => (await staff.sessions.get(page.url().split('#')[1])).user;

  async function say(page, text) {
    await page.getByLabel('Message').fill(text);
    await page.keyboard.press('Enter');
  }

  const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
  const shows = (page, lines) =>
    expect
      .poll(() => page.locator('[role=log] p').allTextContents(), { timeout: 10_000 })
      .toEqual(lines);
  const lists = (page, titles) =>
    expect
      .poll(() => page.locator('[aria-busy=false] li').allTextContents(), { timeout: 10_000 })
      .toEqual(titles);

  test('chats are made, searched, renamed and deleted, with only tokens from the backend', async () => {
    model.respond = () => ['Noted.'];
    const page = await open();
    const asked = new Set();
    page.on('request', (request) => {
      if (request.url().startsWith(`${site.url}/`)) asked.add(new URL(request.url()).pathname);
    });
    await say(page, 'The kettle leaks');
    await shows(page, ['The kettle leaks', 'Noted.']);
    await newChat(page);
    await say(page, 'Where is my teapot?');
    await lists(page, ['Where is my teapot?', 'The kettle leaks']);

    await page.getByLabel('Search').fill('kettle');
    await lists(page, ['The kettle leaks']);
    await page.getByRole('link').click();
    await shows(page, ['The kettle leaks', 'Noted.']);
    page.once('dialog', (dialog) => dialog.accept('<b>Leak</b>'));
    await press(page, 'Rename');
    await lists(page, ['<b>Leak</b>']);
    await page.getByLabel('Search').fill('');
    page.once('dialog', (dialog) => dialog.accept());
    await press(page, 'Delete');
    await lists(page, ['Where is my teapot?']);
    expect([...asked].filter((path) => path !== '/api/token')).toEqual([]);
  });

  test("a customer sees none of another's chats, even by its address", async () => {
    model.respond = () => ['Noted.'];
    const [ann, bo] = [await open(), await open()];
    await say(ann, 'My address is private');
    await lists(ann, ['My address is private']);
    await bo.goto(ann.url());
    await bo.getByText('There is no such chat.').waitFor();
    await lists(bo, ['Untitled']);
    await bo.getByLabel('Search').fill('private');
    await lists(bo, []);
  });

  test('a long file is uploaded, shown by its name, and read by a tool', async () => {
    const rows = Array.from({ length: 100_000 }, (_, row) => `${row + 1},kettle\n`).join('');
    model.respond = (request) => {
      if (request.messages.at(-1).role === 'tool') return ['Read.'];
      const [path] = lastText(request).match(/uploads\/[^"]+/);
      return [{ call: 'read_file', args: { path, offset: 100_000 } }];
    };
    const page = await open();
    const file = { name: 'orders.csv', mimeType: 'text/csv', buffer: Buffer.from(rows) };
    await page.getByLabel('Files').setInputFiles(file);
    await say(page, 'See this');
    await shows(page, ['See this\n📎 orders.csv', 'Read.']);
    expect(lastText(model.requests.at(-1), 'tool')).toContain('100000,kettle');
    await lists(page, ['See this']);
  });

  test('a file that is too large is refused with the limit', async () => {
    const page = await open();
    const file = { name: 'film.mp4', mimeType: 'video/mp4', buffer: Buffer.alloc(10_000_001) };
    await page.getByLabel('Files').setInputFiles(file);
    await say(page, 'See this');
    expect(await page.getByRole('alert').textContent()).toContain('at most 10000000 bytes');
  });

  test('a customer who has used their quota is told until when, and keeps their draft', async () => {
    model.respond = () => ['Yes.'];
    const page = await open();
    const lines = [];
    for (const text of ['One', 'Two', 'Three']) {
      await say(page, text);
      lines.push(text, 'Yes.');
      await shows(page, lines);
    }
    await say(page, 'Four');
    await page.getByText(/^You have reached your limit. You can write again from .*\d/).waitFor();
    expect(await page.getByLabel('Message').inputValue()).toBe('Four');

    const other = await open();
    await say(other, 'Hello');
    await shows(other, ['Hello', 'Yes.']);
  });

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

  test("a refund waits for approval from any tab, and is made with the customer's own key", async () => {
    const refund = { call: 'refund', args: { order: 'A-1001', customerId: 'someone-else' } };
    model.script([{ call: 'list_orders' }], [refund], ['Done.']);
    const first = await open();
    const second = await open(first);
    await say(first, 'Refund the kettle');
    await second.getByText('Refund $40 for the Kettle (order A-1001)?').waitFor();
    expect(lastText(model.requests.at(-1), 'tool')).toContain('Kettle');
    expect(shop.refunds).toEqual([]);

    await press(second, 'Refund');
    await shows(first, ['Refund the kettle', 'Refunded $40 for the Kettle.', 'Done.']);
    expect(await first.locator('fieldset').count()).toBe(0);
    const customerId = await customerOf(first);
    expect(shop.refunds.splice(0)).toEqual([{ customerId, order: 'A-1001' }]);
    expect(lastText(model.requests.at(-1), 'system')).toContain(`account is ${customerId}.`);
    const [run] = (await staff.executions.list({ user: customerId })).data;
    const told = JSON.stringify([model.requests, await server.events(run.id), server.log]);
    expect(told).not.toContain(shop.keyOf(customerId));
  });

  test('a double click makes one refund, and a message that waits behind it outlasts a reload', async () => {
    const refund = (order) => ({ call: 'refund', args: { order } });
    model.script([refund('A-1001'), refund('A-1002')], ['Done.']);
    const page = await open();
    await say(page, 'Refund both');
    await page.getByText('Refund $25 for the Teapot').waitFor();
    await say(page, 'And hurry');
    await page.getByText('Queued: And hurry').waitFor();
    await page.reload();
    await page.getByText('Queued: And hurry').waitFor();
    await press(page, 'Withdraw');
    await page.getByText('Queued: And hurry').waitFor({ state: 'detached' });

    const cards = page.locator('fieldset');
    await cards.nth(1).getByRole('button', { name: 'Refund' }).click();
    await expect.poll(() => cards.count(), { timeout: 10_000 }).toBe(1);
    // The other card has slid under the pointer.
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await press(page, 'Keep it');
    await page.getByText('Done.').waitFor();
    expect(shop.refunds.splice(0).map(({ order }) => order)).toEqual(['A-1002']);
  });

  test('as localhost it works, and a customer is told of a failure in plain words', async () => {
    model.script([{ status: 401, message: 'Set MOCK_KEY for 10.0.0.1' }], ['Hello.']);
    const page = await open();
    await page.goto(site.url.replace('127.0.0.1', 'localhost'));
    await newChat(page);
    await say(page, 'Hi');
    const plain = 'Support is not available right now. Please try again.';
    await shows(page, ['Hi', plain]);
    await press(page, 'Try again');
    await shows(page, ['Hi', 'Hello.']);

    await server.stop();
    onTestFinished(() => server.start());
    page.once('dialog', (dialog) => dialog.accept('Other'));
    await press(page, 'Rename');
    expect(await page.getByRole('alert').textContent()).toBe(plain);
    const refusal = await page.request.post(`${site.url}/api/token`);
    expect([refusal.status(), await refusal.text()]).toEqual([503, 'Support is not available.']);
    await page.reload();
    expect(await page.getByRole('alert').textContent()).toBe(plain);
  });

  test('a refund that is denied, or has no key, does not happen', async () => {
    model.script([{ call: 'refund', args: { order: 'A-1002' } }], ['Kept.']);
    const page = await open();
    await say(page, 'Refund the teapot');
    await press(page, 'Keep it');
    await shows(page, ['Refund the teapot', 'No refund was made.', 'Kept.']);

    const data = { arguments: { order: 'A-1002' }, user: await customerOf(page) };
    expect((await page.request.post(`${site.url}/shop/refund`, { data })).status()).toBe(401);
    expect(shop.refunds).toEqual([]);
  });
});
