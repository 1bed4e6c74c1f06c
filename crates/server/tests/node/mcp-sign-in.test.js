// Each user's sign-in to an MCP server, against the official SDK's authorization server.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

import { HttpAgent } from '@ag-ui/client';
import {
  findMcpFile,
  findPostgres,
  findRunstream,
  lastText,
  startModel,
  startPostgres,
  startServer,
  startShop,
} from '@runstream/testkit';
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai';
import { describe, expect, onTestFinished, test } from 'vitest';

import { Chat } from './chat.js';
import { accept, connect, NEW, OLD, overHttp } from './mcp-client.js';
import { decide, send, settled, start } from './runs.js';

/** Calls the tools that the user names, and then repeats their results. */
function obey(request) {
  const results = request.messages.filter(({ role }) => role === 'tool');
  if (results.length > 0) return [results.map(({ content }) => content).join('\n')];
  return lastText(request)
    .split(' ')
    .map((name) => ({ call: `shop__${name}` }));
}

async function open({ oauth = true, env } = {}) {
  const [shop, model] = [await startShop({ oauth }), await startModel(obey)];
  const config = `
[agents.default]
model = "mock:m"
mcp = ["shop"]
allow = ["shop__ship"]

[mcp.shop]
url = "${shop.url}"
`;
  onTestFinished(() => Promise.all([shop.close(), model.close()]));
  const another = async (setting = '', { host, keys } = {}) => {
    const server = await startServer({
      config: config + setting,
      model,
      host,
      env: { RUST_LOG: 'trace', ...env, ...keys },
    });
    onTestFinished(server.close);
    return server;
  };
  return { shop, model, server: await another(), another };
}

/** Where the authorization server sends the browser of this person. */
async function consent(run, person) {
  const response = await fetch(`${run.pending[0].url}&person=${person}`, { redirect: 'manual' });
  return response.headers.get('location');
}

async function signedIn(server, input, user) {
  const run = await start(server, input, user);
  await fetch(await consent(run, user));
  return settled(server, run.id);
}

async function output(server, run) {
  expect(run.status).toBe('completed');
  return (await server.events(run.id)).at(-1).output;
}

const ask = async (server, input, user) => output(server, await start(server, input, user));

describe.skipIf(!findRunstream() || !findMcpFile('shop.mjs'))('signing in to an MCP server', () => {
  test('a run pauses with a link, and goes on by itself after a crash and the consent', async () => {
    const { shop, model, server } = await open();
    const paused = await start(server, 'whoami whoami', 'ada');
    expect(paused.pending[0]).toMatchObject({
      reason: 'authorization',
      message: 'Sign in to shop to go on.',
    });
    await expect
      .poll(async () => (await settled(server, paused.id)).status, { timeout: 20_000 })
      .toBe('paused');
    await server.restart();
    const back = await consent(paused, 'ada');
    expect((await fetch(back)).status).toBe(200);
    const run = await settled(server, paused.id);
    expect(await output(server, run)).toBe('ada with [hidden]\nada with [hidden]');
    expect((await fetch(back)).status).toBe(400);

    const offered = (request) => request.tools.map((tool) => tool.function.name);
    expect(offered(model.requests[0])).toEqual(['shop__sign_in_to_server']);
    expect(offered(model.requests[1])).toContain('shop__order');
    expect(offered(model.requests[1])).not.toContain('shop__sign_in_to_server');

    const folder = join(server.folder, '.runstream');
    const files = (await readdir(folder, { withFileTypes: true })).filter((it) => it.isFile());
    const stored = await Promise.all(files.map((it) => readFile(join(folder, it.name), 'latin1')));
    const seen = JSON.stringify([await server.events(run.id), model.requests, server.log, stored]);
    expect(shop.tokens.size).toBe(2);
    for (const secret of [...shop.tokens.keys(), new URL(back).searchParams.get('code')]) {
      expect(seen).not.toContain(secret);
    }
  });

  test("one user's sign-in serves no other, nor a run with no user", async () => {
    const { shop, server } = await open();
    await signedIn(server, 'whoami', 'ada');
    const bobs = await start(server, 'whoami', 'bob');
    const back = await consent(bobs, 'bob');
    expect((await fetch(`${back}&user=ada`)).status).toBe(400);
    expect((await fetch(back.replace('state=', 'state=00'))).status).toBe(400);
    await fetch(`${back}&user=bob`);
    expect(await output(server, await settled(server, bobs.id))).toMatch(/^bob /);
    expect(await ask(server, 'whoami', 'ada')).toMatch(/^ada /);
    expect(await ask(server, 'whoami')).toContain('this run has no user');
    expect([...shop.people.values()].map((people) => [...people])).toEqual([['ada'], ['bob']]);

    const [{ name }] = (await send(server, 'GET', 'users/ada/secrets')).data;
    await send(server, 'DELETE', `users/ada/secrets/${name}`);
    expect((await start(server, 'whoami', 'ada')).pending[0].reason).toBe('authorization');
  });

  test('a link that another user opens grants nothing', async () => {
    const { another } = await open();
    const page = 'oauth.redirect_url = "https://app.example.com/signed-in"\n';
    const keys = { OTHER_KEY: 'key-of-another-owner-0123456789' };
    const owners = '[server.keys]\nother = "OTHER_KEY"';
    for (const [server, owner] of [
      [await another(page), ''],
      [await another(page + owners, { keys }), '&owner=default'],
    ]) {
      const run = await start(server, 'whoami', 'mallory');
      const passOn = async (person, added) => {
        const { origin, search } = new URL(await consent(run, person));
        expect(origin).toBe('https://app.example.com');
        return (await fetch(`${server.url}/v1/oauth/callback${search}${added}`)).text();
      };
      expect(await passOn('ada', `&user=ada${owner}`)).toContain('for another user');
      expect(await passOn('ada', '&user=mallory&owner=other')).toContain('for another owner');
      expect(await passOn('ada', owner)).toContain('must add `user`');
      if (owner) expect(await passOn('ada', '&user=mallory')).toContain('must add `owner`');
      expect((await settled(server, run.id)).pending).toEqual(run.pending);
      await passOn('mallory', `&user=mallory${owner}`);
      expect(await output(server, await settled(server, run.id))).toMatch(/^mallory /);
    }
  });

  test('a server that other machines reach gives no unchecked link unless it is told to', async () => {
    const { another } = await open();
    const host = '0.0.0.0';
    const refusal = await ask(await another('', { host }), 'whoami', 'ada');
    expect(refusal).toContain('must set `oauth.redirect_url`');

    const address = 'https://agents.example.com';
    const server = await another(`[server]\nunverified_sign_in_url = "${address}"`, { host });
    const run = await start(server, 'whoami', 'ada');
    await fetch((await consent(run, 'ada')).replace(address, server.url));
    expect(await output(server, await settled(server, run.id))).toMatch(/^ada /);
  });

  test("the operator's own sign-in serves a server only if it is said to be shared", async () => {
    const env = { XDG_STATE_HOME: await mkdtemp(join(tmpdir(), 'runstream-state-')) };
    onTestFinished(() => rm(env.XDG_STATE_HOME, { recursive: true }));
    const { server, another } = await open({ env });
    const sharing = await another('oauth.shared = true');
    expect(await ask(sharing, 'whoami', 'ada')).toContain('must run `runstream mcp login shop`');

    const words = ['mcp', 'login', 'shop', '--config', 'runstream.toml'];
    const login = spawn(findRunstream(), words, { cwd: server.folder, env });
    const ended = once(login, 'exit');
    const [link] = await once(createInterface(login.stdout), 'line');
    await fetch(`${link}&person=operator`);
    expect(await ended).toEqual([0, null]);
    expect(await ask(sharing, 'whoami', 'ada')).toMatch(/^operator /);
    expect(await ask(server, 'whoami')).toContain('this run has no user');
    expect((await start(server, 'whoami', 'ada')).pending[0].reason).toBe('authorization');
  });

  test('a call made before the sign-in still needs its approval, and only once', async () => {
    const { shop, server } = await open();
    let run = await signedIn(server, 'order', 'ada');
    expect(run.pending).toMatchObject([{ reason: 'approval', tool: 'shop__order' }]);
    shop.revoke('');
    await decide(server, run, { action: 'approve' });
    run = await settled(server, run.id);
    expect(shop.orders).toEqual([]);
    await fetch(await consent(run, 'ada'));
    expect(await output(server, await settled(server, run.id))).toBe('Order 1');
  });

  test('a refusal denies the call, and an approval without consent asks again', async () => {
    const { server } = await open();
    const first = await start(server, 'whoami', 'ada');
    expect((await decide(server, first, { action: 'answer', output: 'x' })).code).toBeGreaterThan(
      399,
    );
    await decide(server, first, { action: 'approve' });
    const again = await settled(server, first.id);
    expect(again.pending[0].url).toBe(first.pending[0].url);
    await fetch(await consent(again, 'nobody'));
    expect(await output(server, await settled(server, first.id))).toContain('Denied');
  });

  test('a form is checked when it is answered, and one that a restart has lost fails truthfully', async () => {
    const { server } = await open({ oauth: false });
    const run = await start(server, 'ship');
    const refused = await decide(server, run, { action: 'answer', output: { name: 'A' } });
    expect(refused.error.message).toContain('does not fit its form: at /name');
    await decide(server, run, { action: 'answer', output: { name: 'Ada' } });
    expect(JSON.parse(await output(server, await settled(server, run.id)))).toEqual({
      action: 'accept',
      content: { name: 'Ada', boxes: 1 },
    });

    const lost = await start(server, 'ship');
    await server.restart();
    await decide(server, lost, { action: 'answer', output: { name: 'Ada' } });
    expect(await output(server, await settled(server, lost.id))).toContain('may have done part');
  });

  test.skipIf(!findPostgres())(
    'nodes share a sign-in, refresh it once, and keep an open form',
    async () => {
      const postgres = await startPostgres();
      onTestFinished(postgres.close);
      const env = { RUNSTREAM_STORE: postgres.url, RUNSTREAM_SECRETS_KEY: '7'.repeat(64) };
      const { shop, server: first, another } = await open({ env });
      const paused = await start(first, 'whoami', 'ada');
      const [second, third] = [await another(), await another()];
      await first.stop('SIGTERM');
      await fetch((await consent(paused, 'ada')).replace(first.url, second.url));
      expect(await output(third, await settled(third, paused.id))).toMatch(/^ada /);

      shop.revoke('access');
      const all = [second, third, second, third].map((node) => ask(node, 'whoami whoami', 'ada'));
      for (const said of await Promise.all(all)) expect(said).toMatch(/^ada .*\nada /);
      expect(shop.refreshes).toBe(1);

      const asking = await start(second, 'ship', 'ada');
      await decide(third, asking, { action: 'deny' });
      expect(await output(third, await settled(third, asking.id))).toBe('{"action":"decline"}');
      expect((await third.events(asking.id)).map(({ type }) => type)).not.toContain('run_paused');
    },
    90_000,
  );

  test('an AI SDK page is given the link, and an AG-UI page fills in a form', async () => {
    const { server } = await open();
    const headers = { authorization: `Bearer ${server.apiKey}` };
    const api = `${server.url}/v1/agents/default/chat?user=ada`;
    const transport = new DefaultChatTransport({ api, headers });
    const sendAutomaticallyWhen = lastAssistantMessageIsCompleteWithApprovalResponses;
    const chat = new Chat({ id: 'chat', transport, sendAutomaticallyWhen });
    await chat.sendMessage({ text: 'whoami' });
    const { data } = chat.parts.find(({ type }) => type === 'data-input-request');
    await fetch(`${data.url}&person=ada`);
    const { approval } = chat.parts.find(({ state }) => state === 'approval-requested');
    await chat.addToolApprovalResponse({ id: approval.id, approved: true });
    await chat.endsWith('ada with [hidden]');

    const agent = new HttpAgent({ url: api.replace('chat', 'ag-ui'), headers, threadId: 'thread' });
    agent.addMessage({ id: 'first', role: 'user', content: 'ship' });
    await agent.runAgent();
    const [{ id, responseSchema }] = agent.pendingInterrupts;
    expect(responseSchema.required).toEqual(['name']);
    await agent.runAgent({
      resume: [{ interruptId: id, status: 'resolved', payload: { name: 'Ada' } }],
    });
    expect(agent.messages.at(-1).content).toContain('"name":"Ada"');
  });

  test("an assistant that runs our agent is asked the server's question", async () => {
    const { server } = await open({ oauth: false });
    for (const version of [OLD, NEW]) {
      const { call, asked } = await connect(overHttp(server), version, () =>
        accept({ name: 'Ada' }),
      );
      expect(JSON.parse((await call('ship')).text).content).toEqual({ name: 'Ada', boxes: 1 });
      expect(asked).toMatchObject([{ requestedSchema: { required: ['name'] } }]);
    }
  });

  test('a token is refreshed before it expires', async () => {
    const { shop, server } = await open();
    shop.lifetime = 2;
    await signedIn(server, 'whoami', 'ada');
    shop.lifetime = 3600;
    const refreshes = async () => (await ask(server, 'whoami', 'ada')) && shop.refreshes;
    await expect.poll(refreshes, { timeout: 20_000, interval: 300 }).toBeGreaterThan(0);
  });

  test('the older SSE transport signs in too', async () => {
    const shop = await startShop({ oauth: true });
    const model = await startModel(obey);
    const config = `[agents.default]\nmodel = "mock:m"\nmcp = ["shop"]\n[mcp.shop]\nurl = "${shop.sseUrl}"`;
    const server = await startServer({ config, model });
    onTestFinished(() => Promise.all([server.close(), shop.close(), model.close()]));
    expect(await output(server, await signedIn(server, 'whoami', 'ada'))).toBe('ada with [hidden]');
  });
});
