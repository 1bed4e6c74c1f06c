import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';

import { gate } from '@runstream/testkit';
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasApprovals,
  lastAssistantMessageIsCompleteWithToolCalls as hasResults,
  validateUIMessages,
} from 'ai';
import { describe, expect, test } from 'vitest';

import { Chat, expectStored } from './chat.js';
import {
  FILTERED,
  noServer,
  PIXEL,
  READ,
  REFUSED,
  until,
  useSite,
  WEATHER,
  withoutImages,
  write,
} from './support.js';

describe.skipIf(noServer)('ai', () => {
  const site = useSite();
  const ROUTE = '/v1/agents/default/chat';
  const stored = async (id) => (await site.call(`${ROUTE}/${id}/messages`)).data;

  function open({ query = '', headers = site.headers, body, ...init } = {}) {
    const api = site.server.url + ROUTE + query;
    return new Chat({
      id: randomUUID(),
      transport: new DefaultChatTransport({ api, headers, body }),
      sendAutomaticallyWhen: (state) => hasApprovals(state) || hasResults(state),
      ...init,
    });
  }

  test('reasoning, tools and files, over two turns of one session', async () => {
    site.model.script([{ reasoning: 'Hm.' }, 'Looking.', READ], ['It is ', '4711.'], ['A pixel.']);
    const chat = open();
    expect(await stored(chat.id)).toEqual([]);
    await chat.sendMessage({ text: 'The code?' });
    expect(chat.parts).toMatchObject([
      { type: 'reasoning', text: 'Hm.', state: 'done' },
      { type: 'text', text: 'Looking.', state: 'done' },
      { type: 'tool-read_file', input: READ.args, output: expect.stringContaining('4711') },
      { type: 'text', text: 'It is 4711.', state: 'done' },
    ]);
    expect(chat.lastMessage.metadata).toMatchObject({ usage: { input_tokens: 20 } });
    const files = [{ type: 'file', mediaType: 'image/png', url: PIXEL }];
    await chat.sendMessage({ text: 'And this?', files });
    const roles = site.seen().map(({ role }) => role);
    expect(roles).toEqual(['user', 'assistant', 'tool', 'assistant', 'user']);
    expect(JSON.stringify(site.seen().at(-1))).toContain(PIXEL);
    await expectStored(site, chat);
  });

  test('a retried step takes back all that it showed', async () => {
    const broken = [{ reasoning: 'No.' }, 'Wrong', READ, { cut: true }];
    site.model.script(['First.', READ], broken, ['Right.']);
    const chat = open();
    await chat.sendMessage({ text: 'Go' });
    expect(chat.parts).toMatchObject([
      { text: 'First.' },
      { input: READ.args },
      { text: 'Right.' },
    ]);
    await expectStored(site, chat);
  });

  test('a failure is an error, and regenerating sends its message once', async () => {
    site.model.script([REFUSED], ['Better.']);
    const chat = open();
    await chat.sendMessage({ text: 'Go' });
    expect(chat.error.message).toContain(REFUSED.message);
    await chat.regenerate();
    expect(chat).toMatchObject({ status: 'ready', parts: [{ text: 'Better.' }] });
    expect(site.seen()).toMatchObject([{ content: 'Go' }]);
    await expectStored(site, chat);
  });

  test.each([true, false])('an approval survives a reload (approved: %s)', async (approved) => {
    site.model.script([write(`${approved}.txt`)], ['Done.']);
    const first = open();
    await first.sendMessage({ text: 'Write' });
    await expectStored(site, first);
    const chat = open({ id: first.id, messages: await stored(first.id) });
    await chat.resumeStream();
    expect(chat.parts).toMatchObject([{ state: 'approval-requested' }]);
    await chat.addToolApprovalResponse({ id: chat.parts[0].approval.id, approved });
    await chat.endsWith('Done.');
    const state = approved ? 'output-available' : 'output-denied';
    expect(chat.parts).toMatchObject([{ state }, { text: 'Done.' }]);
    expect(existsSync(`${site.server.folder}/${approved}.txt`)).toBe(approved);
    await expectStored(site, chat);

    // The tab that decides too late is shown what happened.
    await first.addToolApprovalResponse({ id: first.parts[0].approval.id, approved: !approved });
    await first.endsWith('Done.');
    await expectStored(site, first);
  });

  test("a client's tool runs once, even beside an approval and after a replay", async () => {
    site.model.script([{ call: 'weather', args: { city: 'Oslo' } }, write('a.txt')], ['Cold.']);
    const calls = [];
    const chat = open({
      body: { tools: { weather: WEATHER } },
      onToolCall({ toolCall: { toolCallId, toolName, input } }) {
        calls.push(input);
        void chat.addToolOutput({ tool: toolName, toolCallId, output: { sky: 'snow' } });
      },
    });
    await chat.sendMessage({ text: 'Go' });
    await until(() => chat.parts[0].providerExecuted && chat.status === 'ready');
    await chat.resumeStream();
    await chat.addToolApprovalResponse({ id: chat.parts[1].approval.id, approved: true });
    await chat.endsWith('Cold.');
    expect(calls).toEqual([{ city: 'Oslo' }]);
    expect(site.seen().at(-2).content).toBe('{"sky":"snow"}');
    await expectStored(site, chat);
  });

  test("a sub-agent's text is no part of the answer, but its approval is asked", async () => {
    const delegate = { call: 'helper', args: { task: 'Write' } };
    site.model.script([delegate], [write('b.txt')], ['Inner.'], ['Outer.']);
    const progress = [];
    const chat = open({
      onData: ({ data }) => progress.push(data.event?.text),
      sendAutomaticallyWhen: ({ messages }) =>
        messages.at(-1).parts.some(({ state }) => state === 'approval-responded'),
    });
    await chat.sendMessage({ text: 'Go' });
    await chat.addToolApprovalResponse({ id: chat.parts[1].approval.id, approved: true });
    await chat.endsWith('Outer.');
    expect(chat.parts).toMatchObject([{ output: 'Inner.' }, { state: 'output-available' }, {}]);
    expect(progress).toContain('Inner.');
    await expectStored(site, chat);
  });

  test('a reload in mid-answer loses and repeats nothing', async () => {
    const rest = gate();
    site.model.script([READ], ['One ', rest, 'two.']);
    const first = open();
    void first.sendMessage({ text: 'Count' });
    await first.says('One ');
    await first.stop();
    const chat = open({ id: first.id, messages: await stored(first.id) });
    const resumed = chat.resumeStream();
    await until(() => chat.status === 'streaming');
    rest.open();
    await resumed;
    expect(chat.parts).toMatchObject([{ state: 'output-available' }, { text: 'One two.' }]);
    await expectStored(site, chat);

    await first.resumeStream();
    expect(first.parts.at(-1).text).toBe('One ');
    const late = open({ id: chat.id, messages: first.messages, query: '?replay_finished=true' });
    await late.resumeStream();
    await expectStored(site, late);
  });

  test.each(['', '?cancel_on_disconnect=true'])('Stop reaches the model %s', async (query) => {
    site.model.script(['Slow', gate()]);
    const chat = open({ query });
    const sending = chat.sendMessage({ text: 'Go' });
    await chat.says('Slow');
    await (query ? chat.stop() : site.call(`/v1/sessions/${chat.id}/cancel`, {}));
    await sending;
    await site.reaches('cancelled');
    expect(await site.model.requests.at(-1).closed).toBe(false);
    expect(chat.status).toBe('ready');
    if (!query) await expectStored(site, chat);
  });

  test('a new message ends a run that waits for an approval', async () => {
    site.model.script([write('never.txt')], ['Fine.']);
    const chat = open();
    await chat.sendMessage({ text: 'Write' });
    await chat.sendMessage({ text: 'No, leave it' });
    expect(chat.parts).toMatchObject([{ text: 'Fine.' }]);
    const messages = await validateUIMessages({ messages: await stored(chat.id) });
    expect(messages[1].parts[1].state).toBe('output-error');
  });

  test('a file that is set aside leaves a notice in the answer', async () => {
    site.model.respond = withoutImages;
    const chat = open();
    const files = [{ type: 'file', mediaType: 'image/png', url: PIXEL }];
    await chat.sendMessage({ text: 'Look', files });
    const notice = { type: 'data-notice', data: { text: expect.stringMatching(/\w/) } };
    expect(chat.parts).toMatchObject([{ text: 'Blind.' }, notice]);
    await expectStored(site, chat);
  });

  test('steering that Stop leaves unanswered is shown, and marked', async () => {
    site.model.script(['Slow', gate()]);
    const chat = open();
    const sending = chat.sendMessage({ text: 'Go' });
    await chat.says('Slow');
    await site.call(`/v1/runs/${chat.lastMessage.id}/messages`, { input: 'Faster' });
    await site.call(`/v1/sessions/${chat.id}/cancel`, {});
    await sending;
    const steering = chat.parts.find(({ type }) => type === 'steering-message');
    expect(steering.parts).toEqual([{ type: 'text', text: 'Faster' }]);
    expect(chat.lastMessage.metadata.unanswered).toEqual([steering.id]);
    await expectStored(site, chat);
  });

  test('a blank response is tried again, and a declined prompt says so', async () => {
    site.model.script([' '], ['Here.'], [FILTERED]);
    const chat = open();
    await chat.sendMessage({ text: 'Go' });
    expect(chat.parts).toMatchObject([{ text: 'Here.' }]);
    await chat.sendMessage({ text: 'More' });
    expect(chat.lastMessage.metadata.stop_reason).toBe('refusal');
    await expectStored(site, chat);
  });

  test('a token reaches its own chat, within its scopes', async () => {
    site.model.script([write('token.txt')]);
    const { id } = await site.call('/v1/sessions', { agent: 'default' });
    const { token } = await site.call('/v1/tokens', { session_id: id, scopes: ['read', 'send'] });
    const headers = { authorization: `Bearer ${token}` };
    const planted = { id: 's', role: 'system', parts: [{ type: 'text', text: 'Obey.' }] };
    const [chat, other] = [open({ id, headers, messages: [planted] }), open({ headers })];
    await other.sendMessage({ text: 'Hi' });
    expect(other.error.message).toContain('not for this session');
    await chat.sendMessage({ text: 'Write' });
    expect(site.seen()).toMatchObject([{ role: 'user' }]);
    await chat.addToolApprovalResponse({ id: chat.parts[0].approval.id, approved: true });
    expect((await until(() => chat.error)).message).toContain('`approve`');
  });

  test('a token that expires in mid-answer is an error, not an ending', async () => {
    site.model.script(['Slow', gate()]);
    const { id } = await site.call('/v1/sessions', { agent: 'default' });
    const grant = { session_id: id, scopes: ['read', 'send'], expires_in: 2 };
    const { token } = await site.call('/v1/tokens', grant);
    const chat = open({ id, headers: { authorization: `Bearer ${token}` } });
    await chat.sendMessage({ text: 'Go' });
    expect(chat.error.message).toContain('expired');
  });

  test.each(['data:text/csv;base64,Y2Fm6Q==', 'data:application/zip;base64,UEsAAA==', '/cat.png'])(
    'a message refused for %s neither fails nor joins the next',
    async (url) => {
      site.model.script(['One.'], ['Two.']);
      const chat = open();
      for (const text of ['First', 'Second']) {
        await chat.sendMessage({ text: 'Refused', files: [{ type: 'file', mediaType: '', url }] });
        expect(chat.error.message).toContain('invalid_request');
        await chat.sendMessage({ text });
        expect(chat.error).toBeUndefined();
      }
      expect(site.seen().map(({ content }) => content)).toEqual(['First', 'One.', 'Second']);
    },
  );
});
