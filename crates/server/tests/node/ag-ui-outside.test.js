// A scripted AG-UI endpoint behind the server, for the frames that the real apps do not send.

import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

import { gate, listen, startServer } from '@runstream/testkit';
import { DefaultChatTransport } from 'ai';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';

import { Client } from './ag-ui-client.js';
import {
  calls,
  CUT,
  delta,
  end,
  finished,
  frame,
  image,
  interrupts,
  RESPONSES,
  result,
  says,
  start,
} from './ag-ui-frames.js';
import { Chat } from './chat.js';
import { noServer, PIXEL, until, WEATHER } from './support.js';

describe.skipIf(noServer)('an AG-UI endpoint', () => {
  let endpoint, server, responses, requests;
  const script = (...next) => ([responses, requests] = [next, []]);
  const headers = () => ({ authorization: `Bearer ${server.apiKey}` });
  const open = (name = 'app') =>
    new Client({ url: `${server.url}/v1/agents/${name}/ag-ui`, headers: headers() });
  async function call(path, body) {
    const init = body && { method: 'POST', body: JSON.stringify(body) };
    const all = { ...headers(), 'content-type': 'application/json' };
    return (await fetch(server.url + path, { headers: all, ...init })).json();
  }
  const lastRun = async () => (await call('/v1/runs')).data[0];

  /** A response is frames, promises that hold the rest back, and `CUT`. */
  async function respond(request, response) {
    requests.push(await json(request));
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    const pieces = responses.shift();
    const last = /^RUN_/.test(pieces.at(-1).type) ? [] : [finished()];
    for (const piece of [frame('RUN_STARTED', { threadId: 't', runId: 'r' }), ...pieces, ...last]) {
      if (piece === CUT) break;
      if (piece instanceof Promise) await piece;
      else response.write(`data: ${JSON.stringify(piece)}\n\n`);
    }
    response.end();
  }

  beforeAll(async () => {
    endpoint = await listen(createServer(respond));
    const agent = (name, more = '') =>
      `[agents.${name}]\nurl = "${endpoint.url}"\nformat = "ag-ui"\n${more}\n`;
    const config = [
      agent('app'),
      agent('safe', 'retry_safe = true\nretry_delay = "1ms"'),
      agent('guarded', 'guardrails = ["codes"]\n[guardrails.codes]\npatterns = ["4711"]'),
    ];
    server = await startServer({ config: config.join('') });
  });
  afterAll(() => Promise.all([server?.close(), endpoint?.close()]));

  test.each(Object.entries(RESPONSES))('loses nothing of %s', async (_, frames) => {
    async function converse(client) {
      const usage = [{ model: 'm', inputTokens: 7, outputTokens: 2 }];
      script([...frames, finished({ result: { ok: true }, usage })], says('z', 'Next.'));
      const parameters = { forwardedProps: { model: 'x' }, tools: [{ ...WEATHER, metadata: {} }] };
      await client.say('Go', parameters, 'u1');
      await client.say([{ type: 'text', text: 'More' }, image], {}, 'u2');
      const own = ['threadId', 'runId', 'protocolVersion', 'runstream'];
      const all = [client.events, client.messages, client.state, requests];
      const events = client.events.filter(({ delta }) => delta !== '');
      const text = JSON.stringify(all.with(0, events), (key, it) =>
        own.includes(key) ? undefined : it,
      );
      return JSON.parse(text);
    }
    const direct = await converse(new Client({ url: endpoint.url }));
    const client = open();
    expect(await converse(client)).toEqual(direct);
    expect(requests.map(({ threadId }) => threadId)).toEqual([client.threadId, client.threadId]);
    const [second, first] = (await call('/v1/runs')).data;
    expect([second.parent, first.summary.usage.input_tokens]).toEqual([first.id, 7]);
    const tab = client.newTab();
    await tab.go();
    expect([tab.messages, tab.state]).toEqual([client.messages, client.state]);
  });

  test.each(Object.entries(RESPONSES))('a tab can join at any frame of %s', async (_, frames) => {
    const gates = frames.map(gate);
    const mark = (at) => frame('RAW', { event: at });
    script(frames.flatMap((one, at) => [one, mark(at), gates[at]]));
    const client = open();
    const [running, tabs] = [[client.say('Go', {}, 'u1')], []];
    for (const [at, next] of gates.entries()) {
      await until(() => client.events.some(({ event }) => event === at));
      tabs.push(client.newTab());
      running.push(tabs[at].go());
      await until(() => tabs[at].messages.length > 0);
      next.open();
    }
    await Promise.all(running);
    tabs.push(client.newTab());
    await tabs.at(-1).go();
    for (const tab of tabs)
      expect([tab.messages, tab.state]).toEqual([client.messages, client.state]);
  });

  test("what has no event of ours shows in the AI SDK's client as data parts", async () => {
    script(RESPONSES['state, activity, steps, and custom and raw events'], says('z', 'Next.'));
    const transport = new DefaultChatTransport({
      ...{ api: `${server.url}/v1/agents/app/chat`, headers: headers() },
      body: { tone: 'dry' },
    });
    const chat = new Chat({ id: randomUUID(), transport });
    await chat.sendMessage({ text: 'Go' });
    expect(chat.parts).toMatchObject([
      { type: 'data-STATE_SNAPSHOT', data: { snapshot: { list: [1] } } },
      ...['STATE_DELTA', 'ACTIVITY_SNAPSHOT', 'ACTIVITY_DELTA'].map((it) => ({
        type: `data-${it}`,
      })),
      { type: 'data-weather', data: { degrees: 3 } },
      { type: 'text', text: 'Planned.' },
    ]);
    await chat.sendMessage({
      text: 'See',
      files: [{ type: 'file', mediaType: 'image/png', url: PIXEL }],
    });
    expect(requests[1]).toMatchObject({
      state: { list: [1, 1] },
      forwardedProps: { tone: 'dry', runstream: { session_id: chat.id } },
      messages: [
        requests[0].messages[0],
        { id: 'a' },
        { content: [{ type: 'image' }, { text: 'See' }] },
      ],
    });
  });

  test('an answer that comes only in a snapshot is the output of its run', async () => {
    const toolCalls = [{ id: 'c', type: 'function', function: { name: 'f', arguments: '{}' } }];
    const messages = [
      { id: 'u1', role: 'user', content: 'Go' },
      { id: 'a', role: 'assistant', toolCalls },
      { id: 't', role: 'tool', toolCallId: 'c', content: 'Done' },
      { id: 'b', role: 'assistant', content: 'Whole.' },
    ];
    script([frame('MESSAGES_SNAPSHOT', { messages })], says('z', 'Next.'));
    const client = open();
    await client.say('Go', {}, 'u1');
    expect(await lastRun()).toMatchObject({ output: 'Whole.', summary: { tool_calls: 1 } });
    await client.say('More');
    expect([client.messages.slice(0, -2), requests[1].messages.slice(0, -1)]).toEqual([
      messages,
      messages,
    ]);
  });

  test('interrupts are answered with all that the page sends, or from anywhere', async () => {
    const approval = { id: 'i1', reason: 'tool_call', toolCallId: 'c' };
    const asking = [...calls('c', 'pay'), interrupts(approval, { id: 'i2', reason: 'choose' })];
    const answer = [result('c', 'Paid'), ...says('a', 'Done.')];
    script(asking, answer, asking, answer);
    const client = open();
    await client.say('Go');
    const resume = [
      { interruptId: 'i1', status: 'resolved', payload: { approved: true, tip: 2 } },
      { interruptId: 'i2', status: 'resolved', payload: ['blue'], metadata: { by: 'ann' } },
    ];
    client.setState({ edited: true });
    await client.go({ resume });
    expect(requests[1]).toMatchObject({ resume, state: { edited: true } });
    expect(client.said).toEqual(['Go', 'Paid', 'Done.']);

    const other = open();
    await other.say('Go');
    const { id, pending } = await lastRun();
    expect(pending).toMatchObject([{ reason: 'approval', tool: 'pay' }, { reason: 'question' }]);
    const decisions = [
      { call_id: 'c', action: 'deny', reason: 'No.' },
      { call_id: 'i2', action: 'answer', output: 'red' },
    ];
    await call(`/v1/runs/${id}/resume`, { decisions });
    await other.newTab().go();
    expect(requests[3].resume.map(({ payload }) => payload)).toEqual([
      { approved: false, reason: 'No.' },
      'red',
    ]);
    expect(requests[3].messages.map(({ role }) => role)).toEqual(['user', 'assistant']);
  });

  test('a token cannot approve without the scope, nor say whom the run is for', async () => {
    script([...calls('c', 'pay'), interrupts({ id: 'i', reason: 'tool_call', toolCallId: 'c' })]);
    const client = open();
    const { token } = await call('/v1/tokens', { user: 'ann', agents: ['app'] });
    client.headers = { authorization: `Bearer ${token}` };
    const forwardedProps = { runstream: { user: 'bob' }, command: { resume: true } };
    await client.say('Go', { forwardedProps });
    expect(requests[0].forwardedProps).toEqual({
      runstream: expect.objectContaining({ user: 'ann' }),
      command: {},
    });
    await expect(client.resolve({ approved: true })).rejects.toThrow('`approve`');
    expect(requests).toHaveLength(1);
  });

  test("a result of the page's tool is kept, though a new message comes with it", async () => {
    script(calls('c', 'weather'), says('a', 'Cold.'));
    const client = open();
    await client.say('Go');
    client.addMessage({ id: 't', role: 'tool', toolCallId: 'c', content: 'Snow' });
    await client.say('Thanks');
    expect(requests[1].messages).toEqual(client.messages.slice(0, -1));
  });

  test('a message that is sent again in mid-answer joins its run', async () => {
    const rest = gate();
    script([start('a'), delta('a', 'One '), rest, delta('a', 'two.'), end('a')]);
    const client = open();
    const [first, tab] = [client.say('Go', {}, 'u1'), client.newTab()];
    await until(() => client.said.length > 1);
    const second = tab.say('Go', {}, 'u1');
    await until(() => tab.said.length > 1);
    rest.open();
    await Promise.all([first, second]);
    expect([tab.said, requests.length]).toEqual([['Go', 'One two.'], 1]);
  });

  test.each([
    [{ code: 'interrupted' }, CUT],
    [{ code: 'E7', message: 'No luck.' }, frame('RUN_ERROR', { message: 'No luck.', code: 'E7' })],
    [{ code: 'invalid_response', message: expect.stringContaining('TEXT_MESSAGE_END') }, end('b')],
  ])('a response that breaks off is $code, and the next request is legal', async (error, last) => {
    const half = calls('d', 'g', '{"a').slice(0, 2);
    script([...says('a', 'Paying.'), ...calls('c', 'pay'), ...half, last], says('z', 'Next.'));
    const client = open();
    expect((await client.say('Go')).at(-1)).toMatchObject({ type: 'RUN_ERROR', ...error });
    expect([(await lastRun()).status, requests.length]).toEqual(['failed', 1]);
    await client.say('Well?');
    const ids = requests[1].messages.flatMap(({ toolCalls = [] }) => toolCalls.map(({ id }) => id));
    expect([ids, requests[1].messages.filter(({ role }) => role === 'tool')]).toMatchObject([
      ['c'],
      [{ toolCallId: 'c', content: expect.stringContaining('unknown') }],
    ]);
  });

  test('LangGraph gets a new thread after a call was cut off, but not after text was', async () => {
    const node = frame('RAW', { event: { metadata: { langgraph_node: 'think' } } });
    const cuts = [says('a', 'Half'), calls('c', 'pay')].map((frames) => [node, ...frames, CUT]);
    script(...cuts, says('b', 'Three.'), says('d', 'Four.'));
    const client = open();
    for (const text of ['One', 'Two', 'Three', 'Four']) await client.say(text);
    const [own, branch] = [client.threadId, `${client.threadId}~${(await lastRun()).parent}`];
    expect(requests.map(({ threadId }) => threadId)).toEqual([own, own, branch, branch]);
  });

  test('an agent that is safe to retry has its lost words taken back', async () => {
    script([start('a'), delta('a', 'Wrong'), CUT], says('b', 'Right.'));
    const client = open('safe');
    await client.say('Go');
    expect([client.said, requests[1].messages.length]).toEqual([['Go', 'Right.'], 1]);
  });

  test('no frame carries text or a result past a guardrail', async () => {
    const raw = (text) => delta('a', text, { rawEvent: text });
    script([
      ...calls('c', 'f'),
      result('c', 'Is 4711'),
      start('a'),
      raw('47'),
      raw('11.'),
      end('a'),
    ]);
    const client = open('guarded');
    await client.say('Go', {}, 'u1');
    expect(client.said).toEqual(['Go', 'Is [REDACTED]', '[REDACTED].']);
    expect(client.events.filter(({ rawEvent }) => rawEvent)).toEqual([]);
  });
});
