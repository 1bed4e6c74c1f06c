import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';

import { HttpAgent } from '@ag-ui/client';
import { gate } from '@runstream/testkit';
import { describe, expect, test } from 'vitest';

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

describe.skipIf(noServer)('@ag-ui/client', () => {
  const site = useSite();
  const user = (content) => ({ id: randomUUID(), role: 'user', content });
  const said = (agent) => agent.messages.map(({ role, content }) => `${role}: ${content ?? ''}`);
  const resolve = (agent, payload) => ({
    resume: agent.pendingInterrupts.map(({ id }) => ({
      interruptId: id,
      status: 'resolved',
      payload,
    })),
  });

  function open(query = '') {
    const url = `${site.server.url}/v1/agents/default/ag-ui${query}`;
    return new HttpAgent({ url, headers: site.headers, initialMessages: [user('Go')] });
  }

  /** The client checks the order of the events itself, and rejects if it is wrong. */
  async function run(agent, parameters) {
    const events = [];
    await agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
    return events;
  }

  test('reasoning and tools, over two turns of one session', async () => {
    site.model.script([{ reasoning: 'Hm.' }, 'Looking.', READ], ['It is ', '4711.'], ['Yes.']);
    const agent = open();
    expect((await run(agent)).at(-1)).toMatchObject({
      outcome: { type: 'success' },
      result: 'It is 4711.',
      usage: [{ inputTokens: 20 }],
    });
    expect(agent.messages.slice(1)).toMatchObject([
      { role: 'reasoning', content: 'Hm.' },
      { content: 'Looking.', toolCalls: [{ function: { arguments: JSON.stringify(READ.args) } }] },
      { role: 'tool', content: expect.stringContaining('4711') },
      { role: 'assistant', content: 'It is 4711.' },
    ]);
    agent.addMessage(user('Sure?'));
    await run(agent, { context: [{ description: 'Page', value: 'Settings' }] });
    const roles = site.seen().map(({ role }) => role);
    expect(roles).toEqual(['user', 'assistant', 'tool', 'assistant', 'user']);
    expect(JSON.stringify(site.seen().at(-1))).toMatch(/Sure\?.*Page: Settings/);
  });

  test('a retried step takes back all that it showed', async () => {
    site.model.script([{ reasoning: 'No.' }, 'Wrong', READ, { cut: true }], ['Right.']);
    const agent = open();
    const events = await run(agent);
    expect(said(agent)).toEqual(['user: Go', 'reasoning: ', 'assistant: Right.']);
    expect(events.map(({ type }) => type)).not.toContain('TOOL_CALL_START');
  });

  test('a failure is RUN_ERROR, and the next message is sent once', async () => {
    site.model.script([REFUSED], ['Better.']);
    const agent = open();
    expect((await run(agent)).at(-1)).toMatchObject({ type: 'RUN_ERROR', code: 'auth' });
    agent.addMessage(user('Again'));
    await run(agent);
    expect(JSON.stringify(site.seen()).match(/Go|Again/g)).toEqual(['Go', 'Again']);
  });

  test.each([
    [{ approved: true }, 'asked1.txt', ['asked1.txt']],
    [{ approved: true, editedArgs: write('edited.txt').args }, 'asked2.txt', ['edited.txt']],
    [{ approved: false }, 'asked3.txt', []],
  ])('an approval is an interrupt: %j', async (payload, asked, written) => {
    site.model.script([write(asked)], ['Done.']);
    const agent = open();
    await run(agent);
    const toolCallId = agent.messages[1].toolCalls[0].id;
    expect(agent.pendingInterrupts).toMatchObject([{ reason: 'tool_call', toolCallId }]);
    await run(agent, resolve(agent, payload));
    expect(agent.messages).toMatchObject([{}, {}, { toolCallId }, { content: 'Done.' }]);
    const exists = (name) => existsSync(`${site.server.folder}/${name}`);
    expect([asked, ...written].filter(exists)).toEqual(expect.arrayContaining(written));
    expect(exists(asked)).toBe(written.includes(asked));
  });

  test('a question is an interrupt', async () => {
    site.model.script([{ call: 'ask_user', args: { question: 'Which?' } }], ['Blue it is.']);
    const agent = open();
    await run(agent);
    expect(agent.pendingInterrupts).toMatchObject([
      { reason: 'input_required', message: 'Which?' },
    ]);
    await run(agent, resolve(agent, 'Blue'));
    expect(said(agent).slice(2)).toEqual(['tool: Blue', 'assistant: Blue it is.']);
  });

  test.each([[[]], [['Thanks']]])("a front end's tool is answered, with %j", async (more) => {
    site.model.script([{ call: 'weather', args: { city: 'Oslo' } }], ['Cold.']);
    const agent = open();
    const [toolCallId] = (await run(agent, { tools: [WEATHER] })).at(-1).outcome.pendingToolCallIds;
    agent.addMessages([{ id: 't', role: 'tool', toolCallId, content: 'Snow' }, ...more.map(user)]);
    await run(agent, { tools: [WEATHER] });
    const told = more.map((text) => `user: ${text}`);
    expect(said(agent).slice(2)).toEqual(['tool: Snow', ...told, 'assistant: Cold.']);
    expect(site.seen().slice(2)).toMatchObject(['Snow', ...more].map((content) => ({ content })));
  });

  test('a sub-agent is suspended for its approval, and then goes on', async () => {
    const delegate = { call: 'helper', args: { task: 'Write' } };
    site.model.script([delegate], [write('c.txt')], ['No', { cut: true }], ['Inner.'], ['Outer.']);
    const agent = open();
    const ofSubagents = (events) => events.filter(({ type }) => type.startsWith('SUBAGENT'));
    const [started, suspended] = ofSubagents(await run(agent));
    const { subagentRunId } = started;
    expect(started.parentToolCallId).toBe(agent.messages[1].toolCalls[0].id);
    expect(suspended.outcome.type).toBe('suspended');
    expect(agent.pendingInterrupts).toMatchObject([{ subagentRunId }]);
    const later = ofSubagents(await run(agent, resolve(agent, { approved: true })));
    expect(later).toMatchObject([{ subagentRunId, name: 'helper' }, { result: 'Inner.' }]);
    const spoken = agent.messages.filter(({ role, content }) => role === 'assistant' && content);
    expect(spoken.map((message) => [message.content, message.subagentRunId])).toEqual([
      ['Inner.', subagentRunId],
      ['Outer.', undefined],
    ]);
  });

  test('a client that was cut off joins the run again', async () => {
    const rest = gate();
    site.model.script(['One ', rest, 'two.']);
    const agent = open();
    const first = run(agent);
    await until(() => said(agent).includes('assistant: One '));
    agent.abortRun();
    await first;
    await agent.runAgent({}, { onRunStartedEvent: () => rest.open() });
    expect(said(agent)).toEqual(['user: Go', 'assistant: One two.']);
  });

  test('a page with no messages gets the thread, and goes on from it', async () => {
    const rest = gate();
    site.model.script([{ reasoning: 'Hm.' }, READ], ['4711.'], ['One ', rest, 'two.'], ['Yes.']);
    const agent = open();
    const page = new HttpAgent({ url: agent.url, headers: site.headers, threadId: agent.threadId });
    expect((await run(page)).map(({ type }) => type)).toEqual(['RUN_STARTED', 'RUN_FINISHED']);
    await run(agent, { context: [{ description: 'Page', value: 'Settings' }] });
    agent.addMessage(user('Count'));
    const first = run(agent);
    await until(() => said(agent).includes('assistant: One '));
    await Promise.all([first, page.runAgent({}, { onRunStartedEvent: () => rest.open() })]);
    expect(said(page)).toEqual(said(agent));
    page.addMessage(user('Sure?'));
    await run(page);
    const roles = 'user assistant tool assistant user assistant user';
    expect(site.seen().map(({ role }) => role)).toEqual(roles.split(' '));
  });

  test('a cancelled run finishes as cancelled', async () => {
    site.model.script(['Slow', gate()]);
    const agent = open();
    const running = run(agent);
    await until(() => said(agent).includes('assistant: Slow'));
    await site.call(`/v1/sessions/${agent.threadId}/cancel`, {});
    expect((await running).at(-1).outcome).toEqual({ type: 'cancelled' });
  });

  test('a file that is set aside gives a notice, and a declined prompt an error', async () => {
    site.model.respond = withoutImages;
    const agent = open();
    agent.addMessage(user([{ type: 'image', source: { type: 'url', value: PIXEL } }]));
    const notice = (await run(agent)).find(({ name }) => name === 'runstream.context_set_aside');
    expect(notice.value.notice).toMatch(/\w/);
    expect(said(agent).at(-1)).toBe('assistant: Blind.');
    site.model.script([FILTERED]);
    agent.addMessage(user('More'));
    expect((await run(agent)).at(-1)).toMatchObject({ type: 'RUN_ERROR', code: 'refusal' });
  });

  test('a system message that a key adds later reaches the model', async () => {
    site.model.script(['One.'], ['Two.']);
    const agent = open();
    await run(agent);
    agent.addMessages([{ id: 's', role: 'system', content: 'Be brief.' }, user('More')]);
    await run(agent);
    expect(site.seen()[0]).toMatchObject({ role: 'system', content: 'Be brief.' });
  });

  test('a refused request neither fails nor joins the next', async () => {
    site.model.script(['One.'], ['Two.']);
    const agent = open();
    for (const text of ['First', 'Second']) {
      agent.addMessage(user([{ type: 'image', source: { type: 'url', value: '/cat.png' } }]));
      await expect(run(agent)).rejects.toThrow('does not fetch');
      agent.addMessage(user(text));
      await run(agent);
    }
    expect(site.seen().map(({ content }) => content)).toEqual(['First', 'One.', 'Second']);
  });
});
