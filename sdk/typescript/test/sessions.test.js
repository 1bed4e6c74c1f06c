import { findRunstream, gate, lastText } from '@runstream/testkit';
import { describe, expect, test } from 'vitest';

import { next, seeded, serving, words, write } from './support.js';

describe.skipIf(!findRunstream())('a session', () => {
  const site = serving(() => 'heartbeat = "200ms"');
  const create = async () => (await site.client().sessions.create({ agent: 'default' })).id;
  const say = async (id, message, options) =>
    (await site.client().sessions.stream(id, { message, ...options })).wait();
  const echo = () => (site.model.respond = (request) => [`Re ${lastText(request)}`]);
  const texts = async (id, options) =>
    (await site.client().sessions.messages(id, options)).data.map(({ parts }) => parts[0].text);
  const ofRuns = (events) => events.filter((event) => 'seq' in event);

  test('is edited, regenerated, switched and renamed with its token', async () => {
    echo();
    const id = await create();
    const { token } = await site.client().tokens.create({ sessionId: id });
    const { sessions, agents } = site.client({ token });
    const [one, two] = [await say(id, 'One'), await say(id, 'Two')];

    const edited = await sessions.send(id, { message: 'Deux', parent: two.parent });
    const again = await sessions.regenerate(id, edited.executionId);
    await agents.streamExecution(again.executionId).wait();
    expect(again.execution.parent).toBe(one.id);
    expect(await texts(id)).toEqual(['One', 'Re One', 'Deux', 'Re Deux']);
    expect(await texts(id, { head: two.id })).toEqual(['One', 'Re One', 'Two', 'Re Two']);

    expect(await sessions.update(id, { title: 'Counting' })).toMatchObject({
      head: again.executionId,
    });
    expect(await sessions.update(id, { head: null })).toMatchObject({
      head: null,
      title: 'Counting',
    });
    await expect(sessions.update(id, { head: 'run_other' })).rejects.toMatchObject({
      code: 'run_not_found',
    });
    await expect(sessions.fork(id)).rejects.toMatchObject({ status: 403 });
  });

  test("regenerates a shared run in a fork, and leaves the original's head alone", async () => {
    echo();
    const id = await create();
    const [one, two] = [await say(id, 'One'), await say(id, 'Two')];
    const { sessions } = site.client();
    const fork = await sessions.fork(id, { from: one.id });
    const { execution } = await sessions.regenerate(fork.id, one.id);
    expect(execution).toMatchObject({ session_id: fork.id, parent: null });
    expect((await sessions.get(id)).head).toBe(two.id);
    await site.client().agents.streamExecution(execution.id).wait();
  });

  test('has waiting messages that can be withdrawn before the model sees them', async () => {
    const held = gate();
    site.model.script(['Busy', held], ['Next.']);
    const id = await create();
    const { sessions, executions } = site.client();
    const stream = await sessions.stream(id, { message: 'One' });
    await Promise.all([next(stream, 'textDelta'), stream.connect()]);
    await sessions.send(id, { message: 'Steer', onBusy: 'steer' });
    await sessions.send(id, { message: 'Queue' });
    const [steering, queued] = (await sessions.messages(id)).data.filter((it) => it.waiting);

    await executions.withdraw(steering.run_id, steering.steering_id);
    await expect(executions.withdraw(steering.run_id, steering.steering_id)).rejects.toMatchObject({
      code: 'not_waiting',
    });
    expect(await executions.withdraw(queued.run_id)).toMatchObject({ withdrawn: true });
    held.open();
    await stream.wait();
    await say(id, 'Two');
    expect(await texts(id)).toEqual(['One', 'Busy', 'Two', 'Next.']);
  });

  test('is found by its words, its date and its pending calls', async () => {
    site.model.script([write('found.txt')]);
    const id = await create();
    const { sessions, executions } = site.client();
    const stream = await sessions.stream(id, { message: 'The Zürich invoice' });
    await Promise.all([next(stream, 'runPaused'), stream.connect()]);
    const since = new Date((await sessions.get(id)).created_at);
    const ids = async (list) => (await list).data.map((it) => it.id);

    const filters = { q: 'invoice zurich', pending: true, since };
    expect(await ids(sessions.list(filters))).toEqual([id]);
    expect(await ids(executions.list(filters))).toEqual([stream.executionId]);
    for (const other of [{ q: 'receipt' }, { pending: false }, { until: since.toISOString() }]) {
      expect(await ids(executions.list({ ...filters, ...other }))).toEqual([]);
    }
    stream.close();
  });

  test('is followed through cuts, silence and a crash, with each event once', async () => {
    const [afterCuts, afterStall] = [gate(), gate()];
    site.model.script(words(60), [...words(20), afterCuts, 'Stalled', afterStall], ['Whole.']);
    const id = await create();
    const random = seeded(3);
    const proxy = await site.proxy(() => ({ cutAfter: 500 + random(2500) }));
    const [events, connections] = [[], []];
    const onConnectionChange = (now) => connections.push(now.error?.message);
    const stream = site.client({}, proxy).sessions.follow(id, { onConnectionChange });
    const loop = (async () => {
      for await (const event of stream) events.push(event);
    })();
    const reaches = (check) =>
      expect.poll(() => events.some(check), { timeout: 15_000 }).toBe(true);

    const first = await say(id, 'One');
    const { executionId } = await site.client().sessions.send(id, { message: 'Two' });
    await reaches(({ run_id, text }) => run_id === executionId && text === 'é19🙂 ');
    expect(proxy.requests.length).toBeGreaterThan(5);

    const stalls = [{ stallAfter: 600 }];
    proxy.fault = () => stalls.shift();
    proxy.dropAll();
    afterCuts.open();
    await site.client().sessions.update(id, { title: 'Long enough to pass the stall'.repeat(5) });
    await expect.poll(() => stalls).toEqual([]);
    await reaches(({ text }) => text === 'Stalled');
    await site.server.restart();
    await reaches(({ output }) => output === 'Whole.');
    const logs = await Promise.all([first.id, executionId].map(site.server.events));
    await site.client().sessions.delete(id);
    await loop;

    expect(ofRuns(events)).toEqual(logs.flat());
    const turns = events.filter(({ type }) => type === 'turn_started');
    expect(turns.map(({ run }) => run.id)).toEqual([first.id, executionId]);
    expect(events.at(-1).type).toBe('session_deleted');
    expect(connections).toContainEqual(expect.stringContaining('silent for 500 ms'));
  });

  test('is followed on from a `break`, and from a cursor', async () => {
    site.model.script(words(5));
    const id = await create();
    const run = await say(id, 'One');
    const take = async (stream, isLast) => {
      const events = [];
      for await (const event of stream) if (events.push(event) && isLast(event)) break;
      return ofRuns(events);
    };
    const { sessions } = site.client();
    const stream = sessions.follow(id);
    const start = await take(stream, ({ seq }) => seq === 3);
    const elsewhere = sessions.follow(id, { after: stream.cursor });
    for (const rest of [stream, elsewhere]) {
      const end = await take(rest, ({ type }) => type === 'run_completed');
      expect([...start, ...end]).toEqual(await site.server.events(run.id));
    }
  });

  test('ends its loop quietly on `close`, and with the reason on an abort or a refusal', async () => {
    const id = await create();
    const { sessions } = site.client();
    const drain = async (stream, react) => {
      for await (const event of stream) react(event);
    };
    const closed = sessions.follow(id);
    await drain(closed, () => closed.close());
    const stop = new AbortController();
    const aborted = sessions.follow(id, { signal: stop.signal });
    await expect(drain(aborted, () => stop.abort(new Error('Enough')))).rejects.toThrow('Enough');
    await expect(drain(sessions.follow('ses_missing'))).rejects.toMatchObject({
      code: 'session_not_found',
    });
    await expect(drain(sessions.follow(id, { after: 'nonsense' }))).rejects.toMatchObject({
      status: 400,
    });
    expect(() => site.client({ transport: 'poll' }).sessions.follow(id)).toThrow('`poll`');
  });
});
