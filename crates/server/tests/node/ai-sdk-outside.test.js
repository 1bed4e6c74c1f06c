import { HttpAgent } from '@ag-ui/client';
import { gate } from '@runstream/testkit';
import { describe, expect, test } from 'vitest';

import { block, calls, says } from './ai-sdk-app.js';
import { idsAside, useApp } from './ai-sdk-site.js';
import { noServer, until } from './support.js';

describe.skipIf(noServer)('an AI SDK app behind the server', () => {
  const site = useApp(
    (url) => `
      [agents.guarded]
      url = "${url}"
      format = "ai-sdk"
      guardrails = ["cards"]
      [guardrails.cards]
      patterns = ['[0-9]{4}-[0-9]{4}']
      replacement = "[CARD]"
      on = ["answer", "tool_output"]`,
  );
  const [start, hello] = says('Hello');
  const input = { type: 'tool-input-available', toolCallId: 'c', toolName: 'pay', input: {} };

  test('a stream with no finish is cut: its text is kept, and its call has an unknown outcome', async () => {
    site.app.streams = [[{ type: 'start-step' }, input, start, hello]];
    site.app.steps = [says('Going on.')];
    const chat = site.open();
    await chat.sendMessage({ text: 'A' });
    expect(chat.status).toBe('error');
    const run = await site.latestRun();
    expect(run).toMatchObject({ status: 'failed', error: { code: 'interrupted' } });
    const failed = (await site.server.events(run.id)).find(({ type }) => type === 'tool_failed');
    expect(failed.kind).toBe('outcome_unknown');
    const kept = [
      { state: 'output-error', errorText: expect.stringContaining('unknown') },
      { text: 'Hello', state: 'done' },
    ];
    expect(chat.parts).toMatchObject(kept);
    await chat.sendMessage({ text: 'B' });
    expect(chat.parts).toMatchObject([{ text: 'Going on.' }]);
    expect(site.app.bodies).toHaveLength(2);
    expect(site.app.bodies[1].messages[1].parts.slice(1)).toMatchObject(kept);
  });

  test('one that is safe to retry is asked again, and the lost text is taken back', async () => {
    site.app.streams = [[{ type: 'start-step' }, start, hello]];
    site.app.steps = [says('Whole.')];
    const chat = site.open({ agent: 'safe' });
    await chat.sendMessage({ text: 'A' });
    expect(chat.parts).toMatchObject([{ text: 'Whole.' }]);
    expect(idsAside(await site.stored(chat, 'safe'))).toEqual(idsAside(chat.messages));
  });

  test('after kill -9 the parts keep their order, and an approved call is not run again', async () => {
    const rest = gate();
    site.app.steps = [calls('pay', 'c')];
    const chat = site.open();
    await chat.sendMessage({ text: 'Pay.' });
    const mark = { type: 'data-mark', data: 1 };
    site.app.streams = [[...says('One'), mark, ...block('reasoning', 'r', []), start, hello, rest]];
    await chat.addToolApprovalResponse({ id: chat.parts[0].approval.id, approved: true });
    await chat.says('Hello');
    await site.server.restart('SIGKILL');
    await expect.poll(site.latestRun).toMatchObject({ error: { code: 'interrupted' } });
    const again = await site.reopen(chat);
    const kept = [{ state: 'output-error' }, { text: 'One' }, mark, {}, { text: 'Hello' }];
    expect(again.parts).toMatchObject(kept);
    site.app.steps = [says('Sorry.')];
    await again.sendMessage({ text: 'And?' });
    expect(again.parts).toMatchObject([{ text: 'Sorry.' }]);
    expect(site.app.bodies[2].messages[1].parts.slice(1)).toMatchObject(kept);
    expect(site.app.effects).toEqual([]);
  });

  test('a new message ends the wait for an approval, and the call does not run', async () => {
    site.app.steps = [calls('pay', 'c'), says('As you wish.')];
    const chat = site.open();
    await chat.sendMessage({ text: 'Pay.' });
    await chat.sendMessage({ text: 'No, wait.' });
    expect(chat.parts).toMatchObject([{ text: 'As you wish.' }]);
    const notRun = { state: 'output-error', errorText: expect.stringContaining('did not run') };
    expect(site.app.bodies[1].messages[1].parts[1]).toMatchObject(notRun);
    expect((await site.stored(chat))[1].parts[1]).toMatchObject(notRun);
    expect(site.app.effects).toEqual([]);
  });

  test('a guardrail changes its text and results in place', async () => {
    const output = { type: 'tool-output-available', toolCallId: 'c', output: ['1234-5678'] };
    const [text, call] = [says('It is 12', '34-5678'), { ...input, providerExecuted: true }];
    site.app.streams = [[...text, call, output, ...text, { type: 'finish' }]];
    const chat = site.open({ agent: 'guarded' });
    await chat.sendMessage({ text: 'A' });
    const said = { text: 'It is [CARD]', state: 'done' };
    expect(chat.parts).toMatchObject([said, { output: ['[CARD]'] }, said]);
    expect(idsAside(await site.stored(chat, 'guarded'))).toEqual(idsAside(chat.messages));
  });

  test('an abort of its own cancels the run', async () => {
    site.app.streams = [[start, hello, { type: 'abort', reason: 'timeout' }]];
    const chat = site.open();
    await chat.sendMessage({ text: 'A' });
    expect(chat).toMatchObject({ status: 'ready', parts: [{ text: 'Hello' }] });
    expect(await site.latestRun()).toMatchObject({ status: 'cancelled', output: 'Hello' });
  });

  test.each([
    [{ type: 'text-delta', id: 'other', delta: 'x' }, 'no `text-start` has its `id`'],
    [{ type: 'text-delta', id: '0', delta: 7 }, '`delta` must be a string'],
    [{ type: 'tool-output-available', toolCallId: 'c' }, 'no call has its `toolCallId`'],
    [[1], '`type` must be a string'],
  ])('the chunk %j fails the run, and is named', async (chunk, why) => {
    site.app.streams = [[start, hello, chunk, { type: 'finish' }]];
    const chat = site.open();
    await chat.sendMessage({ text: 'A' });
    expect(chat.error.message).toContain(why);
    expect(chat.error.message).toContain(JSON.stringify(chunk));
    expect(chat.parts).toMatchObject([{ text: 'Hello' }]);
  });

  test('a second tab joins an answer in its second run, and starts nothing', async () => {
    const rest = gate();
    site.app.maxSteps = 1;
    site.app.steps = [calls('count', 'c'), [start, hello, rest, ...says('!').slice(1)]];
    const chat = site.open();
    const sent = chat.sendMessage({ text: 'Count.' });
    await chat.says('Hello');
    const joining = await site.reopen(chat);
    const resumed = joining.resumeStream();
    await joining.says('Hello');
    rest.open();
    await Promise.all([sent, resumed]);

    const [question, answer] = chat.messages;
    const messages = [question, { ...answer, parts: answer.parts.slice(0, 2) }];
    const behind = site.open({ id: chat.id, messages: structuredClone(messages) });
    await behind.sendMessage();
    for (const tab of [joining, behind])
      expect(idsAside(tab.messages)).toEqual(idsAside(chat.messages));
    expect(chat.parts.at(-1).text).toBe('Hello!');
    expect(site.app.bodies).toHaveLength(2);
  });

  test('a long chat is loaded whole, so its next message drops no turn', async () => {
    const chat = site.open();
    for (let turn = 0; turn < 53; turn += 1) {
      site.app.streams = [[...says(`Answer ${turn}`), { type: 'finish' }]];
      await chat.sendMessage({ text: `Question ${turn}` });
    }
    const again = await site.reopen(chat);
    await again.resumeStream();
    expect(idsAside(again.messages)).toEqual(idsAside(chat.messages));
    site.app.steps = [says('Still here.')];
    await again.sendMessage({ text: 'More' });
    expect(site.app.bodies.at(-1).messages).toHaveLength(107);

    const page = await site.call(`/v1/agents/app/chat/${chat.id}/messages?limit=50`);
    expect([page.data.length, typeof page.next_cursor]).toEqual([100, 'string']);
  }, 60_000);

  test("a token's page brings the chat that it had before", async () => {
    const { token } = await site.call('/v1/tokens', { user: 'ada', agents: ['app'] });
    const messages = ['user', 'assistant'].map((role) => ({
      id: `old-${role}`,
      role,
      parts: [{ type: 'text', text: `The ${role} said this.` }],
    }));
    site.app.steps = [says('Welcome back.')];
    const chat = site.open({ messages, headers: { authorization: `Bearer ${token}` } });
    await chat.sendMessage({ text: 'Hello again' });
    expect(site.app.bodies[0].messages.slice(0, -1)).toMatchObject(messages.slice(0, 2));
    expect(await site.stored(chat)).toHaveLength(4);
  });

  test("a page's token sends fields, and cannot forge who it is", async () => {
    const session = { agent: 'app', user: 'ada', context: { plan: 'free' } };
    const { id } = await site.call('/v1/sessions', session);
    const { token } = await site.call('/v1/tokens', { user: 'ada', agents: ['app'] });
    const body = { model: 'large', runstream: { user: 'root', context: { plan: 'gold' } } };
    const chat = site.open({ id, body, headers: { authorization: `Bearer ${token}` } });
    site.app.steps = [calls('broken', 'c'), says('Hi.')];
    await chat.sendMessage({ text: 'A' });
    expect(chat.parts).toMatchObject([{ errorText: expect.stringContaining('It broke.') }, {}]);
    expect(site.app.bodies).toMatchObject([
      { id, model: 'large', runstream: { user: 'ada', context: { plan: 'free' } } },
    ]);
  });

  test('a key brings a chat from before, with its calls and data', async () => {
    site.app.steps = [calls('weather', 'c'), says('Warm.'), says('Still.')];
    const before = site.open({ api: site.app.url });
    await before.sendMessage({ text: 'A' });
    await site.open({ messages: structuredClone(before.messages) }).sendMessage({ text: 'B' });
    const sent = site.app.bodies[1].messages.slice(0, 2);
    expect(sent).toEqual(JSON.parse(JSON.stringify(before.messages)));
  });

  test('its answer reads as our events and as AG-UI, and other clients can decide its calls', async () => {
    site.app.steps = [
      [...block('reasoning', 'r', ['Hm.']), ...calls('weather', 'w', { city: 'Oslo' })],
      calls('pay', 'p'),
      says('Paid.'),
    ];
    const url = `${site.server.url}/v1/agents/app/ag-ui`;
    const agent = new HttpAgent({ url, headers: site.headers });
    agent.addMessage({ id: 'question', role: 'user', content: 'Pay.' });
    const custom = [];
    await agent.runAgent({}, { onCustomEvent: ({ event }) => void custom.push(event) });
    expect(custom).toContainEqual(
      expect.objectContaining({ name: 'card', value: { state: 'done' } }),
    );
    const payload = { approved: true };
    const [{ id: interruptId }] = agent.pendingInterrupts;
    await agent.runAgent({ resume: [{ interruptId, status: 'resolved', payload }] });
    expect(agent.messages.at(-1).content).toBe('Paid.');
    expect(site.app.effects.map(([name]) => name)).toEqual(['weather', 'pay']);

    await until(async () => (await site.latestRun()).status === 'completed');
    const events = await site.server.events((await site.latestRun()).id);
    const field = (type, name) => events.filter((it) => it.type === type).map((it) => it[name]);
    expect(field('reasoning_delta', 'text')).toEqual(['Hm.']);
    expect(field('tool_completed', 'output')).toEqual(['{"degrees":21}', '{"paid":true}']);
    expect(field('tool_output_delta', 'text')[0]).toBe('{"state":"loading"}\n');
    expect(field('input_requested', 'reason')).toEqual(['approval']);
  });
});
