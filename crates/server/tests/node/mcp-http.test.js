// The MCP server among the other routes: access, durability and several nodes.

import { existsSync } from 'node:fs';

import { findPostgres, gate, startPostgres, startProxy, startServer } from '@runstream/testkit';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';

import { accept, connect, NEW, OLD, overHttp } from './mcp-client.js';
import { noServer, REFUSED, until, useSite, write } from './support.js';

const SERVER = '[server]\nheartbeat = "100ms"\nshutdown_grace = "1ms"\n[server.quota]\nruns = 2';
const reconnectionScheduler = (reconnect) => void setImmediate(reconnect);
const YES = accept({ approve: true });

describe.skipIf(noServer).each([OLD, NEW])('MCP over HTTP in %s', (version) => {
  const site = useSite(SERVER);
  const open = (options, elicit) => connect(overHttp(site.server, options), version, elicit);
  const holding = async (grant, elicit) =>
    open({ credential: (await site.call('/v1/tokens', grant)).token }, elicit);
  const names = async ({ client }) => (await client.listTools()).tools.map(({ name }) => name);

  test('needs a credential and an allowed origin', async () => {
    await expect(open({ credential: 'not-one-of-the-keys' })).rejects.toThrow();
    const post = (headers) => fetch(`${site.server.url}/mcp`, { method: 'POST', headers });
    expect((await post({})).status).toBe(401);
    expect((await post({ ...site.headers, origin: 'https://other.example' })).status).toBe(403);
  });

  test("keeps to a token's user, agents and quota", async () => {
    const ann = await holding({ user: 'ann', agents: ['default'] });
    const bob = await open({ query: '?user=bob&agent=default' });
    expect([await names(ann), await names(bob)]).toEqual([['default'], ['default']]);
    await expect(ann.call('Go', { name: 'helper' })).rejects.toThrow('no tool named');

    site.model.script(['Private.'], [REFUSED]);
    const { run, session_id } = await ann.call('Go');
    expect(await site.call(`/v1/runs/${run}`)).toMatchObject({ user: 'ann', output: 'Private.' });
    expect((await bob.call({ message: '', session_id })).text).toContain('no session');
    const failed = await (await holding({ session_id })).call('In the same session');
    expect(failed).toMatchObject({ session_id, text: expect.not.stringContaining('upstream') });
    expect((await ann.call('Once more')).text).toContain('quota_exceeded');
  });

  test('leaves an approval that the token may not give to somebody who may', async () => {
    const { call, asked } = await holding({ user: 'cy', agents: ['default'] }, () => YES);
    site.model.script([write('later.txt')], ['Written.']);
    const { run, session_id, isError } = await call('Go');
    expect([isError, asked]).toEqual([true, []]);
    const [{ call_id }] = (await site.call(`/v1/runs/${run}`)).pending;
    await site.call(`/v1/runs/${run}/resume`, { decisions: [{ call_id, action: 'approve' }] });
    expect(await call({ message: '', session_id })).toMatchObject({ run, text: 'Written.' });
  });

  test('takes the first decision, wherever it is made', async () => {
    const { call } = await open({}, async () => {
      const [{ id, pending }] = (await site.call('/v1/runs')).data;
      const decisions = [{ call_id: pending[0].call_id, action: 'deny' }];
      await site.call(`/v1/runs/${id}/resume`, { decisions });
      return YES;
    });
    site.model.script([write('raced.txt')], ['Denied.']);
    expect((await call('Go')).text).toBe('Denied.');
    expect(existsSync(`${site.server.folder}/raced.txt`)).toBe(false);
  });

  test('sends heartbeats and progress while the model is silent', async () => {
    const [silence, heard] = [gate(), []];
    site.model.script([silence, 'At last.']);
    const onprogress = ({ message }) => heard.push(message) > 5 && silence.open();
    expect((await (await open()).call('Go', { onprogress })).text).toBe('At last.');

    const headers = gate();
    site.model.script([headers, 'Unwatched.']);
    const watching = async (url, init) => {
      const response = await fetch(url, init);
      if (init.body?.includes('tools/call')) headers.open();
      return response;
    };
    expect((await (await open({ fetch: watching })).call('Go')).text).toBe('Unwatched.');
  });

  test('goes on with a new token when the first expires', async () => {
    const [rest, grant] = [gate(), { user: 'di', agents: ['default'] }];
    const mint = async (expires_in) =>
      (await site.call('/v1/tokens', { ...grant, expires_in })).token;
    let isCalling = false;
    const renewing = async (url, init) => {
      const isFirst = !isCalling && Boolean(init.body?.includes('tools/call'));
      if (isCalling) rest.open();
      isCalling ||= isFirst;
      init.headers.set('authorization', `Bearer ${await mint(isFirst ? 2 : 900)}`);
      return fetch(url, init);
    };
    site.model.script([rest, 'Renewed.']);
    const { call } = await open({ fetch: renewing, reconnectionScheduler });
    expect((await call('Go')).text).toBe('Renewed.');
  });

  test('treats a dropped connection as its version says', async () => {
    const proxy = await startProxy(site.server);
    onTestFinished(proxy.close);
    const server = { ...site.server, url: proxy.url };
    const { call } = await connect(overHttp(server, { reconnectionScheduler }), version);
    const rest = gate();
    site.model.script(['Still ', rest, 'here.']);
    proxy.fault = ({ line, head }) => {
      if (/^last-event-id/im.test(head)) rest.open();
      return line.startsWith('POST') ? { cutAfter: 1500 } : undefined;
    };
    const calling = call('Go', { onprogress() {} }).catch(() => undefined);
    if (version === OLD) expect((await calling).text).toBe('Still here.');
    else await site.reaches('cancelled');
  });
});

describe.skipIf(noServer || !findPostgres())('MCP on two nodes that take turns', () => {
  const site = useSite();
  const config = `${SERVER}\n[agents.default]\nmodel = "mock:m"\ntools = ["write_file"]`;
  let postgres, nodes;
  beforeAll(async () => {
    postgres = await startPostgres();
    const env = { RUNSTREAM_STORE: postgres.url };
    nodes = await Promise.all([1, 2].map(() => startServer({ config, model: site.model, env })));
  });
  afterAll(async () => {
    await Promise.all(nodes.map((node) => node.close()));
    await postgres.close();
  });

  test.each([OLD, NEW])('is asked, cancels and outlasts a node in %s', async (version) => {
    let [turn, live, serving] = [0, nodes];
    const balanced = (url, init) => {
      const node = live[turn++ % live.length];
      if (init.body?.includes('tools/call')) serving = node;
      return fetch(`${node.url}/mcp`, init);
    };
    const transport = overHttp(nodes[0], { fetch: balanced, reconnectionScheduler });
    const { call } = await connect(transport, version, () => YES);

    site.model.script([write('a.txt')], ['Written.'], ['Endless', gate()]);
    const { text, session_id } = await call('Go');
    expect(text).toBe('Written.');

    const stop = new AbortController();
    const onprogress = ({ message }) => message === 'Writing' && stop.abort();
    await expect(call('Go on', { signal: stop.signal, onprogress })).rejects.toThrow();
    expect(await site.model.requests.at(-1).closed).toBe(false);

    const [rest, before] = [gate(), site.model.requests.length];
    site.model.respond = () => [rest, 'Outlasted.'];
    const calling = call({ message: 'More', session_id });
    await until(() => site.model.requests.length > before);
    const leaving = serving;
    live = nodes.filter((node) => node !== leaving);
    await leaving.stop('SIGTERM');
    rest.open();
    expect((await calling).text).toBe('Outlasted.');
    await leaving.start();
  });
});
