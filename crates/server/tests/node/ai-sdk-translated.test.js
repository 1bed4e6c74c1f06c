import { gate, startModel } from '@runstream/testkit';
import { afterAll, describe, expect, test } from 'vitest';

import { idsAside, useApp } from './ai-sdk-site.js';
import { noServer } from './support.js';

const ids = { threadId: 't', runId: 'r' };
const run = (events, end) => [
  { type: 'RUN_STARTED', ...ids },
  ...events,
  { type: 'RUN_FINISHED', ...ids, ...end },
];
const says = (messageId, ...between) => [
  { type: 'TEXT_MESSAGE_START', messageId, role: 'assistant' },
  { type: 'TEXT_MESSAGE_CONTENT', messageId, delta: messageId },
  ...between,
  { type: 'TEXT_MESSAGE_END', messageId },
];
const calls = (toolCallName, toolCallId) => [
  { type: 'TOOL_CALL_START', toolCallId, toolCallName },
  { type: 'TOOL_CALL_ARGS', toolCallId, delta: '{"n":1}' },
  { type: 'TOOL_CALL_END', toolCallId },
];
const result = (toolCallId, content) => ({
  type: 'TOOL_CALL_RESULT',
  messageId: `of-${toolCallId}`,
  toolCallId,
  content,
});

describe.skipIf(noServer)('an outside agent of another format, as the AI SDK reads it', () => {
  let model;
  const site = useApp(async (url) => {
    model = await startModel();
    return `
      [agents.ag-ui]
      url = "${url}"
      format = "ag-ui"
      [agents.openai]
      url = "${model.url}/chat/completions"
      format = "openai-chat"`;
  });
  afterAll(() => model.close());

  const expectStored = async (chat, agent) => {
    const plain = (messages) =>
      JSON.parse(JSON.stringify(idsAside(messages)), (key, it) => (key === 'id' ? undefined : it));
    expect(plain(await site.stored(chat, agent))).toEqual(plain(chat.messages));
  };

  test('AG-UI: texts, calls that overlap, state and custom events keep their order', async () => {
    const rest = gate();
    const snapshot = { type: 'STATE_SNAPSHOT', snapshot: { plan: ['look'] } };
    const card = { type: 'CUSTOM', name: 'card', value: { n: 1 } };
    const before = [snapshot, ...says('One', card), ...calls('slow', 's'), ...calls('quick', 'q')];
    const after = [result('q', '{"ok":true}'), ...says('Two'), rest, result('s', 'late')];
    site.app.streams = [run([...before, ...after, ...says('Three')])];
    const chat = site.open({ agent: 'ag-ui' });
    const sent = chat.sendMessage({ text: 'Go' });
    await chat.says('Two');
    const joining = site.open({ agent: 'ag-ui', id: chat.id, messages: chat.messages.slice(0, 1) });
    const resumed = joining.resumeStream();
    await joining.says('Two');
    rest.open();
    await Promise.all([sent, resumed]);
    for (const tab of [chat, joining]) {
      expect(tab.parts).toMatchObject([
        { type: 'data-STATE_SNAPSHOT', data: snapshot },
        { text: 'One', state: 'done' },
        { type: 'data-card', data: { n: 1 } },
        { type: 'tool-slow', input: { n: 1 }, output: 'late' },
        { type: 'tool-quick', input: { n: 1 }, output: { ok: true } },
        { text: 'Two' },
        { text: 'Three' },
      ]);
    }
    expect(chat.heard).not.toContain('slow');
    await expectStored(chat, 'ag-ui');
  });

  test('AG-UI: an interrupt on a call is an approval', async () => {
    const interrupts = [{ id: 'i', reason: 'tool_call', toolCallId: 'p' }];
    site.app.streams = [
      run(calls('pay', 'p'), { outcome: { type: 'interrupt', interrupts } }),
      run([result('p', 'paid'), ...says('Done')]),
    ];
    const chat = site.open({ agent: 'ag-ui' });
    await chat.sendMessage({ text: 'Pay' });
    await chat.addToolApprovalResponse({ id: chat.parts[0].approval.id, approved: true });
    await chat.endsWith('Done');
    expect(chat.parts[0]).toMatchObject({ state: 'output-available', output: 'paid' });
    expect(site.app.bodies[1].resume).toMatchObject([{ interruptId: 'i', status: 'resolved' }]);
    await expectStored(chat, 'ag-ui');
  });

  test("OpenAI: reasoning, text and the page's own tool", async () => {
    model.script([{ reasoning: 'Hm.' }, 'Asking.', { call: 'locate' }], ['Here.']);
    const tools = { locate: { parameters: { type: 'object' } } };
    const chat = site.open({ agent: 'openai', body: { tools, seed: 3 } });
    await chat.sendMessage({ text: 'Where?' });
    await chat.endsWith('Here.');
    expect(chat.parts).toMatchObject([
      { type: 'reasoning', text: 'Hm.' },
      { text: 'Asking.' },
      { type: 'tool-locate', output: 7 },
      { text: 'Here.' },
    ]);
    expect(chat.heard).toEqual(['locate']);
    expect(model.requests[1]).toMatchObject({ seed: 3, tools: [{ function: { name: 'locate' } }] });
    await expectStored(chat, 'openai');
  });
});
