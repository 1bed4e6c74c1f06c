import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';

import { findRunstream, gate, lastText } from '@runstream/testkit';
import { beforeEach, describe, expect, test } from 'vitest';

import { emptyTranscript, reduceTranscript } from '../src/index.js';
import { serving } from './support.js';

const SETTINGS = 'max_file_bytes = 1_000_000\n[server.quota]\nruns = 4\nper = "1h"';

describe.skipIf(!findRunstream())('a user', () => {
  const site = serving(() => SETTINGS);
  let user, backend;
  beforeEach(() => {
    // It has to be escaped in a path and in a query.
    user = `ann/é?&#% ${randomUUID()}`;
    backend = site.client();
    site.model.respond = () => ['Yes.'];
  });

  const mint = async (of = user) =>
    (await backend.tokens.create({ user: of, agents: ['default'] })).token;
  const ids = async (list) => (await list).data.map(({ id }) => id);
  const run = async (options) =>
    (await backend.agents.stream('default', { task: 'Go', user, ...options })).wait();
  const refuses = (request, code) => expect(request).rejects.toMatchObject({ code });

  test('makes, finds, changes, forks and deletes their own sessions with a token', async () => {
    const { sessions, executions } = site.client({ token: mint });
    const made = await sessions.create({ agent: 'default', metadata: { pinned: true } });
    expect(made).toMatchObject({ user, metadata: { pinned: true } });
    const first = await (await sessions.stream(made.id, { message: 'The invoice' })).wait();
    const second = await (await sessions.stream(made.id, { message: 'More' })).wait();
    const theirs = await backend.sessions.create({ agent: 'default', user: `not ${user}` });

    expect(await ids(sessions.list({ q: 'invoice' }))).toEqual([made.id]);
    expect(await ids(backend.sessions.list({ user }))).toEqual([made.id]);
    expect(await ids(backend.executions.list({ user }))).toEqual([second.id, first.id]);
    await refuses(sessions.get(theirs.id), 'session_not_found');
    await refuses(sessions.create({ agent: 'helper' }), 'agent_not_found');

    expect((await sessions.update(made.id, { metadata: { a: 1 } })).metadata).toEqual({ a: 1 });
    await executions.delete(second.id);
    expect((await sessions.get(made.id)).head).toBe(first.id);
    const fork = await sessions.fork(made.id);
    await sessions.delete(made.id);
    expect(await ids(sessions.list())).toEqual([fork.id]);
  });

  test('has a run with its own instructions, model and tools', async () => {
    const options = { instructions: 'Write in French.', model: 'mock:large', tools: ['read_file'] };
    expect((await run({ options })).user).toBe(user);
    const request = site.model.requests.at(-1);
    expect(lastText(request, 'system')).toContain('Write in French.');
    expect(request.model).toBe('large');
    expect(request.tools.map((tool) => tool.function.name)).toEqual(['read_file']);

    const { sessions } = site.client({ token: mint });
    const { id } = await sessions.create({ agent: 'default' });
    await refuses(sessions.send(id, { message: 'Go', options }), 'forbidden');
  });

  const bytes = (text) => new TextEncoder().encode(text);
  test.each([
    ['a `File`', () => new File(['Milk'], 'other.txt')],
    ['a `Blob`', () => new Blob(['Milk'])],
    ['part of a `Buffer`', () => Buffer.from('..Milk..').subarray(2, 6)],
    ['an `ArrayBuffer`', () => bytes('Milk').buffer],
    ['a web stream', () => new Blob(['Mi', 'lk']).stream()],
    ['a Node stream', () => Readable.from([bytes('Mi'), bytes('lk')])],
  ])('uploads %s with a token, and sends it', async (_, content) => {
    const { files, sessions } = site.client({ token: mint });
    const name = 'a "list" & é.txt';
    const sent = [];
    const upload = await files.upload(content(), { name });
    await files.upload(content(), { name, onProgress: (bytes) => sent.push(bytes) });
    expect(sent.at(-1)).toBe(4);
    expect(upload).toMatchObject({ name, size: 4, user });

    const { id } = await sessions.create({ agent: 'default' });
    const ended = await (await sessions.stream(id, { message: 'Buy', files: [upload] })).wait();
    expect(lastText(site.model.requests.at(-1))).toContain('\nMilk\n');
    const { items } = reduceTranscript(emptyTranscript, await site.server.events(ended.id));
    const text = expect.stringContaining('Milk');
    expect(items[0]).toMatchObject({ text: 'Buy', documents: [{ name, text }] });
  });

  test('can send a file with no text, until it is deleted', async () => {
    const { id, name } = await backend.files.upload(new File(['Milk'], 'list.txt'), { user });
    expect(name).toBe('list.txt');
    await run({ task: '', files: [id] });
    expect(lastText(site.model.requests.at(-1))).toContain('Milk');
    await refuses(run({ user: `not ${user}`, files: [id] }), 'file_not_found');
    await backend.files.delete(id);
    await refuses(run({ files: [id] }), 'file_not_found');
  });

  test('is told what is wrong with an upload', async () => {
    const { files } = backend;
    await expect(files.upload(new Blob(['x']))).rejects.toThrow('needs a `name`');
    await expect(files.upload('list.txt', { name: 'a' })).rejects.toThrow('bytes or a stream');
    await expect(run({ files: [new File(['x'], 'a')] })).rejects.toThrow('`files.upload`');
    const large = new Blob([new Uint8Array(30_000_000)]);
    await refuses(files.upload(large, { name: 'a' }), 'body_too_large');
    await refuses(files.upload(large.stream(), { name: 'a' }), 'body_too_large');
  });

  test('gets a new token before an upload, since a stream cannot be sent twice', async () => {
    const { files, sessions } = site.client({ token: mint });
    await sessions.list();
    await backend.users.delete(user);
    expect((await files.upload(new Blob(['Milk']).stream(), { name: 'a' })).size).toBe(4);
  });

  test('has secrets that are listed by name alone', async () => {
    const { users } = backend;
    await users.setSecret(user, 'SHOP_KEY', 'hush-hush');
    const { data } = await users.secrets(user);
    expect(data).toEqual([{ name: 'SHOP_KEY', updated_at: expect.any(String) }]);
    await refuses(site.client({ token: mint }).users.secrets(user), 'forbidden');
    await users.deleteSecret(user, 'SHOP_KEY');
    await refuses(users.deleteSecret(user, 'SHOP_KEY'), 'secret_not_found');
  });

  test('is refused past their quota with the time to wait, and is not tried again', async () => {
    for (let runs = 0; runs < 4; runs++) await run();
    const proxy = await site.proxy();
    const start = site.client({}, proxy).agents.execute('default', { task: 'Go', user });
    const error = await start.catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'quota_exceeded', status: 429 });
    expect(error.retryAfterMs).toBeGreaterThan(50 * 60_000);
    expect(error.retryAfterMs).toBeLessThanOrEqual(60 * 60_000 + 1000);
    expect(proxy.requests).toHaveLength(1);
  });

  test('has usage that outlives their runs', async () => {
    const { id, summary } = await run();
    await run({ options: { model: 'mock:large' } });
    await backend.executions.delete(id);
    await refuses(backend.executions.get(id), 'run_not_found');

    const totals = async (query) => (await backend.usage.list({ user, ...query })).data;
    const { input_tokens } = summary.usage;
    expect(await totals()).toMatchObject([{ runs: 2, input_tokens: 2 * input_tokens }]);
    const each = { user, runs: 1, input_tokens };
    expect(await totals({ by: ['user', 'model'] })).toMatchObject([each, each]);
    expect(await totals({ by: 'day', until: new Date(0) })).toEqual([]);
  });

  test('is erased with all that is theirs, and their token ends', async () => {
    site.model.script(['Busy', gate()]);
    const { sessions, files } = site.client({ token: await mint() });
    const { id } = await sessions.create({ agent: 'default' });
    await sessions.send(id, { message: 'Go' });
    const upload = await files.upload(new File(['Milk'], 'list.txt'));
    await backend.users.setSecret(user, 'SHOP_KEY', 'hush-hush');

    await backend.users.delete(user);
    await expect(sessions.list()).rejects.toMatchObject({ status: 401 });
    expect(await ids(backend.sessions.list({ user }))).toEqual([]);
    expect(await ids(backend.executions.list({ user }))).toEqual([]);
    expect((await backend.users.secrets(user)).data).toEqual([]);
    await refuses(backend.files.delete(upload.id), 'file_not_found');
  });
});
