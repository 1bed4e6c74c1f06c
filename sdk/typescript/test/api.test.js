import { inspect } from 'node:util';

import { findRunstream, gate } from '@runstream/testkit';
import { describe, expect, test } from 'vitest';

import { Runstream } from '../src/index.js';
import { next, record, serving, write } from './support.js';

describe.skipIf(!findRunstream())('the API', () => {
  const site = serving();

  test('keeps a conversation in a session, lists it and deletes it', async () => {
    const client = site.client();
    site.model.script(['One.'], ['Two.']);
    const { id } = await client.sessions.create({
      agent: 'default',
      id: 'a:b@c',
      context: { n: 1 },
    });
    const runs = [];
    for (const message of ['First', 'Second']) {
      runs.unshift(await (await client.sessions.stream(id, { message })).wait());
    }
    const messages = (await client.sessions.messages(id)).data.map(({ parts }) => parts[0].text);
    expect(messages).toEqual(['First', 'One.', 'Second', 'Two.']);
    expect(await client.sessions.get(id)).toMatchObject({ context: { n: 1 }, title: 'First' });
    expect((await client.sessions.list({ agent: 'default' })).data).toMatchObject([{ id }]);
    expect((await client.agents.list()).data.map(({ name }) => name)).toContain('helper');

    const query = { sessionId: id, status: 'completed', limit: 1 };
    const newer = await client.executions.list(query);
    const older = await client.executions.list({ ...query, cursor: newer.next_cursor });
    expect([...newer.data, ...older.data]).toEqual(runs);
    const page = await client.executions.events(runs[0].id, { after: 1, limit: 1 });
    expect(page).toMatchObject({ events: [{ seq: 2 }], done: false });

    await client.sessions.delete(id);
    await expect(client.executions.get(runs[0].id)).rejects.toMatchObject({ status: 404 });
  });

  test('refuses a message to a busy session on request, and cancels the session', async () => {
    const client = site.client();
    site.model.script(['Thinking', gate()]);
    const { id } = await client.sessions.create({ agent: 'default' });
    const stream = await client.sessions.stream(id, { message: 'Go' });
    await Promise.all([next(stream, 'textDelta'), stream.connect()]);
    const refused = client.sessions.send(id, { message: 'More', onBusy: 'reject' });
    await expect(refused).rejects.toMatchObject({ code: 'session_busy', status: 409 });
    expect((await client.sessions.cancel(id)).id).toBe(stream.executionId);
    expect((await stream.wait()).status).toBe('cancelled');
    expect(await client.sessions.cancel(id)).toBeNull();
  });

  test('starts one run and one session, though their responses are lost', async () => {
    site.model.respond = () => ['Once.'];
    const proxy = await site.proxy(() => (proxy.requests.length % 3 ? { cutAfter: 20 } : {}));
    const client = site.client({}, proxy);
    await client.sessions.create({ agent: 'helper' });
    const { executionId } = await client.agents.execute('helper', { task: 'Go' });
    expect(proxy.requests).toHaveLength(6);
    const direct = site.client();
    expect((await direct.sessions.list({ agent: 'helper' })).data).toHaveLength(1);
    expect((await direct.executions.list({ agent: 'helper' })).data).toMatchObject([
      { id: executionId },
    ]);
    await direct.agents.streamExecution(executionId).wait();
  });

  test('repeats steering whose answer is lost, and the run gets it once', async () => {
    site.model.script([write('a.txt', 'A')]);
    const direct = site.client();
    const stream = await direct.agents.stream('default', { task: 'Go' });
    const ended = stream.wait();
    await next(stream, 'runPaused');
    let lost = 0;
    const proxy = await site.proxy(() => (lost++ < 2 ? { cutAfter: 20 } : {}));
    await site.client({}, proxy).executions.steer(stream.executionId, 'Again');
    await stream.cancel();
    await ended;
    const { events } = await direct.executions.events(stream.executionId);
    expect(proxy.requests).toHaveLength(3);
    expect(events.filter((event) => event.type === 'user_message')).toHaveLength(1);
  });

  test('asks for a token again on each reconnect, and keeps credentials out of URLs', async () => {
    const backend = site.client();
    const { id: sessionId } = await backend.sessions.create({ agent: 'default' });
    const proxy = await site.proxy();
    const minted = [];
    const token = async () => {
      if (minted.push(undefined) === 2) throw new Error('The backend is down.');
      const made = await backend.tokens.create({ sessionId, expiresIn: 60 + minted.length });
      return (minted[minted.length - 1] = made.token);
    };
    site.model.script([write('token.txt')]);
    const stream = await site
      .client({ token }, proxy)
      .sessions.stream(sessionId, { message: 'Go' });
    const [{ data }] = await Promise.all([next(stream, 'paused'), stream.connect()]);
    expect(minted).toHaveLength(1);

    proxy.dropAll();
    await next(stream, 'connectionChange', ({ connected }) => connected);
    expect(minted).toHaveLength(3);
    expect(proxy.requests.at(-1).head).toContain(`Bearer ${minted[2]}`);
    expect(proxy.requests.filter(({ line }) => line.includes(minted[0].slice(0, 12)))).toEqual([]);
    await expect(stream.approve(data.callId)).rejects.toMatchObject({ code: 'forbidden' });
    await stream.cancel();
    await stream.wait();
  });

  test('replaces a token that is refused once, and gives up on the second', async () => {
    const { executionId } = await site.client().agents.execute('default', { task: 'Go' });
    const good = await site.client().tokens.create({ executionId, scopes: ['read'] });
    const tokens = ['stale', good.token];
    const renewed = site.client({ token: () => tokens.shift() });
    expect((await renewed.executions.get(executionId)).id).toBe(executionId);

    const stream = site.client({ token: () => 'stale' }).agents.streamExecution(executionId);
    const heard = record(stream, 'error');
    await expect(stream.wait()).rejects.toMatchObject({ status: 401 });
    expect(heard.error).toHaveLength(1);
  });

  test('names the cause of each failure', async () => {
    const list = (options, at) => site.client(options, at).agents.list();
    await expect(list({ apiKey: 'wrong' })).rejects.toMatchObject({ code: 'unauthorized' });
    const execute = (agent, options) => site.client().agents.execute(agent, options);
    await expect(execute('a/b?', { task: 'Go' })).rejects.toMatchObject({
      code: 'agent_not_found',
    });
    await expect(execute('..', { task: 'Go' })).rejects.toThrow('".." is not an id');
    await expect(execute('default', {})).rejects.toThrow('`task`');

    const proxy = await site.proxy(() => ({ status: 502 }));
    await expect(list({}, proxy)).rejects.toThrow('The server answered 502.');
    expect(proxy.requests).toHaveLength(6);
    proxy.fault = () => ({ status: 301 });
    await expect(list({}, proxy)).rejects.toThrow('redirect');
    await proxy.close();
    await expect(list({}, proxy)).rejects.toThrow(`Cannot reach ${proxy.url}`);
  });
});

test.each([
  [{}, '`baseUrl`'],
  [{ baseUrl: 'localhost:7373' }, '`baseUrl`'],
  [{ baseUrl: 'http://me:secret@localhost' }, '`baseUrl`'],
  [{ baseUrl: 'http://localhost', apiKey: 'secret\nkey' }, 'ASCII'],
  [{ baseUrl: 'http://localhost', apiKey: 'secret', token: 'secret' }, 'not both'],
  [{ baseUrl: 'http://localhost', timeoutMs: Infinity }, '`timeoutMs`'],
  [{ baseUrl: 'http://localhost', transport: 'ws' }, '`transport`'],
])('refuses the options %j, and quotes no secret', (options, cause) => {
  expect(() => new Runstream(options)).toThrow(cause);
  expect(() => new Runstream(options)).not.toThrow('secret');
});

test('keeps the path of `baseUrl`, and does not show its key when logged', async () => {
  const fetch = async (url, { headers }) => Response.json([url, headers.get('authorization')]);
  const client = new Runstream({ baseUrl: 'http://localhost/ai/', apiKey: 'secret\r\n', fetch });
  expect(await client.agents.list()).toEqual(['http://localhost/ai/v1/agents', 'Bearer secret']);
  expect(inspect(client, { depth: null, showHidden: true })).not.toContain('secret');
});
