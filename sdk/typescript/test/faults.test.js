import { findRunstream, gate } from '@runstream/testkit';
import { describe, expect, test } from 'vitest';

import { emptyTranscript, reduceTranscript } from '../src/index.js';
import { next, record, seeded, serving, words, write } from './support.js';

describe.skipIf(!findRunstream())('on a bad network', () => {
  const site = serving(() => 'heartbeat = "100ms"');
  const over = (stream, wanted) =>
    next(stream, 'connectionChange', (now) => now.transport === wanted);
  const reaching = (stream, word) => next(stream, 'textDelta', ({ delta }) => delta.includes(word));

  test('cuts, a stall, blocked SSE and a crash leave the stored log, exactly once', async () => {
    const [afterCuts, afterStall, afterBlock] = [gate(), gate(), gate()];
    site.model.script(
      [...words(200), afterCuts, ...words(20, 200), afterStall, ...words(20, 220), gate()],
      ['Again ', afterBlock, ...words(20)],
    );
    const random = seeded(1);
    const proxy = await site.proxy(() => ({ cutAfter: random(3000) }));
    const stream = await site.client({}, proxy).agents.stream('default', { task: 'Go' });
    const heard = record(stream, 'event', 'connectionChange', 'complete', 'error', 'textDiscarded');
    const ended = stream.wait();
    await reaching(stream, 'é199🙂');
    expect(proxy.requests.length).toBeGreaterThan(15);

    const stalls = [{ stallAfter: 700 }];
    proxy.fault = ({ kind }) => (kind === 'sse' ? stalls.shift() : undefined);
    proxy.dropAll();
    afterCuts.open();
    await Promise.all([
      next(stream, 'connectionChange', ({ error }) => /silent for 250 ms/.test(error?.message)),
      reaching(stream, 'é219🙂'),
    ]);

    proxy.fault = ({ kind }) => (kind === 'sse' ? { status: 502 } : { cutAfter: random(3000) });
    proxy.dropAll();
    await over(stream, 'poll');
    afterStall.open();
    await reaching(stream, 'é239🙂');

    await Promise.all([site.server.restart(), reaching(stream, 'Again')]);
    afterBlock.open();
    const execution = await ended;

    expect(heard.event).toEqual(await site.server.events(execution.id));
    expect(heard).toMatchObject({ complete: [{ execution }], error: [] });
    expect(heard.textDiscarded).toEqual([{ text: words(240).join('') }]);
    const steps = reduceTranscript(emptyTranscript, heard.event).items.filter((it) => it.step);
    expect(steps.map(({ text }) => text)).toEqual(['', execution.output]);
  });

  test('a cut at each byte of a frame loses nothing', async () => {
    site.model.script(words(200));
    const { id } = await (await site.client().agents.stream('default', { task: 'Go' })).wait();
    let bytes = 800;
    const proxy = await site.proxy(({ kind }) => (kind === 'sse' ? { cutAfter: bytes++ } : {}));
    const { agents } = site.client({ reconnectDelaysMs: [1] }, proxy);
    // `step_started` holds the tools' definitions, and would never fit before a cut.
    const stream = agents.streamExecution(id, { after: 2 });
    const looped = [];
    for await (const event of stream) looped.push(event);
    expect(looped).toEqual((await site.server.events(id)).slice(2));
    expect(bytes).toBeGreaterThan(840);
  });

  test('a proxy that holds streams back is polled, until it stops', async () => {
    const held = gate();
    site.model.script(['Early ', held, 'late.']);
    const proxy = await site.proxy(({ kind }) => (kind === 'sse' ? { stallAfter: 0 } : {}));
    const { executionId } = await site.client().agents.execute('default', { task: 'Go' });
    const options = { timeoutMs: 200, reconnectDelaysMs: [10] };
    const stream = site.client(options, proxy).agents.streamExecution(executionId);
    const heard = record(stream, 'event');
    await Promise.all([over(stream, 'poll'), reaching(stream, 'Early'), stream.connect()]);
    proxy.fault = () => undefined;
    await over(stream, 'sse');
    held.open();
    await stream.wait();
    expect(heard.event).toEqual(await site.server.events(executionId));
  });

  test('a pause outlives a deploy, and is announced once', async () => {
    site.model.script([write('deploy.txt')], ['Done.']);
    const stream = await site.client().agents.stream('default', { task: 'Go' });
    const heard = record(stream, 'event', 'paused');
    await Promise.all([next(stream, 'runPaused'), stream.connect()]);
    await site.server.restart('SIGTERM');
    await stream.approve(heard.paused[0].data.callId);
    expect((await stream.wait()).output).toBe('Done.');
    expect(heard.event).toEqual(await site.server.events(stream.executionId));
    expect(heard.paused).toHaveLength(1);
  });
});
