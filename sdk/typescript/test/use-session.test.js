import { findChromium, findRunstream, gate, lastText } from '@runstream/testkit';
import { describe, expect, test } from 'vitest';

import { browsing, bundle, sampleWith, show, until } from './browsing.js';
import { words, write } from './support.js';

describe.skipIf(!findRunstream() || !findChromium())('`useSession`', () => {
  const { site, tabs } = browsing();
  const echo = () => (site.model.respond = (request) => [lastText(request)]);
  const create = async () => (await site.client().sessions.create({ agent: 'default' })).id;
  const tokenFor = (sessionId) => async () =>
    (await site.client().tokens.create({ sessionId })).token;
  const numbers = (from, to) => Array.from({ length: to - from + 1 }, (_, at) => `${from + at}`);

  /** Gives the runs' ids, once the last has ended. */
  async function say(id, messages, options) {
    const { sessions, agents } = site.client();
    const ids = [];
    for (const message of messages) {
      ids.push((await sessions.send(id, { message, ...options })).executionId);
    }
    await agents.streamExecution(ids.at(-1)).wait();
    return ids;
  }

  async function open(count, id, server = site.server, options = {}) {
    const pages = await tabs(count, server, options);
    for (const page of pages) {
      await show(page, 'useSession', id);
      await until(page, () => window.view?.loading === false);
    }
    return pages;
  }

  const sees = (page, read) => expect.poll(() => page.evaluate(read), { timeout: 15_000 });
  const outputs = (page) => sees(page, () => window.view.turns.map((it) => it.transcript.output));
  /** Each turn as its text so far and its place among its siblings, such as `One Uno 1/2`. */
  const turns = (page) =>
    sees(page, () =>
      window.view.turns.map(({ executionId, transcript, queuedMessage, siblings }) => {
        const texts = [queuedMessage, ...transcript.items.map(({ text }) => text)].filter(Boolean);
        return `${texts.join(' ')} ${siblings.indexOf(executionId) + 1}/${siblings.length}`;
      }),
    );
  const waiting = (page) => sees(page, () => window.view.waiting.map(({ text }) => text));
  const call = (page, name, ...args) =>
    page.evaluate(([command, all]) => window.view[command](...all), [name, args]);

  test('edits, regenerates, switches and renames in every tab, with only a token', async () => {
    site.model.script(['A'], ['B'], ['C'], ['D'], ['E', gate()], ['F']);
    const id = await create();
    const [one, two] = await say(id, ['One', 'Two', 'Three']);
    const [ours, theirs] = await open(2, id, site.server, { mint: tokenFor(id) });
    const both = (all) => Promise.all([ours, theirs].map((page) => turns(page).toEqual(all)));

    const edited = await call(ours, 'edit', two, 'Deux');
    await both(['One A 1/1', 'Deux D 2/2']);
    await call(theirs, 'switchTo', two);
    await both(['One A 1/1', 'Two B 1/2', 'Three C 1/1']);
    const again = await call(ours, 'regenerate', one);
    await both(['One E 2/2']);
    await call(theirs, 'edit', again.id, 'Un');
    await both(['Un F 3/3']);
    expect((await site.client().executions.get(again.id)).status).toBe('cancelled');
    expect((await call(ours, 'switchTo', one)).head).toBe(edited.id);
    await both(['One A 1/3', 'Deux D 2/2']);

    await call(ours, 'rename', 'Counting');
    await sees(theirs, () => [window.view.session.title, window.view.busy]).toEqual([
      'Counting',
      false,
    ]);
    await theirs.reload();
    await show(theirs, 'useSession', id);
    await until(theirs, () => window.view);
    await both(['One A 1/3', 'Deux D 2/2']);
  });

  test('shows waiting messages in every tab, where they can be withdrawn or edited', async () => {
    site.model.script(['Busy', gate()], ['Next.']);
    const id = await create();
    const [ours, theirs] = await open(2, id);
    await call(ours, 'send', 'One');
    await turns(theirs).toEqual(['One Busy 1/1']);
    await call(ours, 'send', 'Faster', { onBusy: 'steer' });
    await call(ours, 'send', 'Two');
    const three = await call(ours, 'send', 'Three');
    await waiting(theirs).toEqual(['Faster', 'Two', 'Three']);
    await turns(theirs).toEqual(['One Busy 1/1', 'Two 1/1', 'Three 1/1']);
    await sees(theirs, () => window.view.turns[0].waiting.map((it) => it.text)).toEqual(['Faster']);

    await theirs.evaluate(() =>
      Promise.all(window.view.waiting.slice(0, 2).map(window.view.withdraw)),
    );
    await waiting(ours).toEqual(['Three']);
    await call(ours, 'edit', three.id, 'Trois');
    await turns(theirs).toEqual(['One Busy 1/1', 'Trois 1/1']);
    await call(theirs, 'stop');
    await turns(ours).toEqual(['One Busy 1/1', 'Trois Next. 1/1']);
    await sees(ours, () => [window.view.busy, window.view.waiting]).toEqual([false, []]);
    expect(JSON.stringify(site.model.requests.at(-1))).not.toMatch(/Faster|Two|Three/);
  });

  test('keeps the pending call of a run on another branch within reach', async () => {
    site.model.script(['A'], [write('branch.txt')], ['Written.']);
    const id = await create();
    const [one] = await say(id, ['One']);
    const [page] = await open(1, id);
    const again = await call(page, 'regenerate', one);
    await call(page, 'switchTo', one);
    await turns(page).toEqual(['One A 1/2']);
    await until(page, () => window.view.busy && window.view.pending.length === 1);
    await page.evaluate(() => window.view.approve(window.view.pending[0].callId));
    await until(page, () => !window.view.busy);
    await call(page, 'switchTo', again.id);
    await outputs(page).toEqual(['Written.']);
  });

  test('shows a fork with the turns that it shares, and says when a session is gone', async () => {
    echo();
    const id = await create();
    const [one] = await say(id, ['One', 'Two']);
    const [page] = await open(1, id);
    const fork = await call(page, 'fork', one);
    await site.client().sessions.delete(id);
    await until(page, () => window.view.error?.code === 'session_not_found');

    await show(page, 'useSession', fork.id);
    await turns(page).toEqual(['One One 1/1']);
    await call(page, 'regenerate', one);
    await turns(page).toEqual(['One One 2/2']);
    await show(page, 'useSession', 'ses_missing');
    await until(
      page,
      () => window.view.error?.code === 'session_not_found' && !window.view.loading,
    );
  });

  test('loads a long session with one request and no deltas, and then asks nothing', async () => {
    site.model.respond = (request) => [...words(3), lastText(request)];
    const id = await create();
    const [first] = await say(id, ['Old']);
    await site.client().sessions.update(id, { head: null });
    const long = await say(id, numbers(1, 230));
    const proxy = await site.proxy();
    const [page] = await tabs(1, proxy);
    const [sent, received] = [[], []];
    page.on('websocket', (socket) => {
      socket.on('framesent', ({ payload }) => sent.push(JSON.parse(payload).type));
      socket.on('framereceived', ({ payload }) => received.push(payload));
    });
    const answers = (...range) => numbers(...range).map((n) => words(3).join('') + n);
    const asked = () =>
      proxy.requests.filter(({ kind, line }) => kind !== 'websocket' && line.startsWith('GET'));

    await show(page, 'useSession', id);
    await until(page, () => window.view?.hasOlder);
    await outputs(page).toEqual(answers(211, 230));
    expect(received.join()).not.toContain('text_delta');
    await say(id, ['231']);
    await outputs(page).toEqual(answers(211, 231));
    expect(asked().filter(({ line }) => !line.includes('/v1/runs/'))).toHaveLength(1);
    expect(asked().length).toBeLessThanOrEqual(2);
    expect(sent.filter((type) => type === 'subscribe').length).toBeLessThanOrEqual(21);

    await call(page, 'loadOlder');
    await outputs(page).toEqual(answers(191, 231));
    await site.client().sessions.update(id, { head: first });
    await turns(page).toEqual([`Old ${words(3).join('')}Old 1/2`]);
    await site.client().sessions.update(id, { head: long[0] });
    await outputs(page).toEqual(answers(1, 1));
    await call(page, 'switchTo', long[0]);
    await outputs(page).toEqual(answers(191, 231));
  }, 120_000);

  test('finds all that was sent while it was cut off', async () => {
    echo();
    const id = await create();
    await say(id, numbers(1, 22));
    const proxy = await site.proxy();
    const [page] = await open(1, id, proxy);
    await outputs(page).toEqual(numbers(3, 22));
    await call(page, 'loadOlder');
    await outputs(page).toEqual(numbers(1, 22));

    proxy.fault = () => ({ status: 503 });
    proxy.dropAll();
    await until(page, () => window.view.connection?.connected === false);
    await say(id, numbers(23, 45));
    proxy.fault = () => undefined;
    await outputs(page).toEqual(numbers(1, 45));
    // It is SSE if the outage ended just after a WebSocket was refused.
    await until(page, () => ['sse', 'websocket'].includes(window.view.connection.transport));
    await until(page, () => !window.view.busy && !window.view.hasOlder);
  });

  test('polls where no stream gets through, and streams again when one does', async () => {
    const held = gate();
    site.model.script(['A'], ['B', held], ['C'], ['D']);
    const id = await create();
    await say(id, ['One']);
    const proxy = await site.proxy(({ kind }) => (kind === 'plain' ? undefined : { status: 502 }));
    const [page] = await open(1, id, proxy);
    await site.client().sessions.send(id, { message: 'Two' });
    const three = await call(page, 'send', 'Three');
    await turns(page).toEqual(['One A 1/1', 'Two B 1/1', 'Three 1/1']);
    await sees(page, () => window.view.connection.transport).toBe('poll');
    held.open();
    await outputs(page).toEqual(['A', 'B', 'C']);
    await until(page, () => !window.view.busy);
    // A later turn is polled from its start, and does not first wait for streams to fail again.
    const asked = proxy.requests.find(({ line }) => line.includes(`/runs/${three.id}/events`));
    expect(asked.kind).toBe('plain');

    proxy.fault = () => undefined;
    await say(id, ['Four']);
    await until(page, () => ['sse', 'websocket'].includes(window.view.connection.transport));
    await outputs(page).toEqual(['A', 'B', 'C', 'D']);
  });

  test("the manual's chat component sends a message and shows the answer", async () => {
    const content = await bundle(`${sampleWith('function Chat(')}
      import { createRoot } from 'react-dom/client';
      import { Runstream } from '../src/index.js';
      const client = new Runstream(window.settings);
      createRoot(document.body).render(<Chat client={client} sessionId="${await create()}" />);`);
    const [page] = await tabs(1, site.server);
    await page.addScriptTag({ content, type: 'module' });
    site.model.script(['Hi ', 'there.']);
    await page.getByText('Say hello').click();
    await page.getByText('Hi there.').waitFor();
    expect(await page.locator('p').allTextContents()).toEqual(['Hello', 'Hi there.']);
  });
});
