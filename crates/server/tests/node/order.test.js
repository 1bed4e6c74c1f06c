// Steps that mix the agent's calls with the client's, where some wait behind one that asks.

import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';

import { HttpAgent } from '@ag-ui/client';
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasApprovals,
  lastAssistantMessageIsCompleteWithToolCalls as hasResults,
  validateUIMessages,
} from 'ai';
import OpenAI from 'openai';
import { describe, expect, test } from 'vitest';

import { Chat, expectStored } from './chat.js';
import { noServer, READ, until, useSite, WEATHER, write } from './support.js';

const config = `
[agents.writer]
model = "mock:m"
tools = ["read_file", "write_file"]
allow = ["write_file"]
`;
const STEPS = [
  'client write',
  'write client',
  'write read',
  'write write',
  'client write client',
  'write client write',
  'client write write',
  'read client client write',
];

describe.skipIf(noServer)('a mixed step', () => {
  const site = useSite(config);

  /** Scripts the step, and gives the client's tool and a check of all that happened. */
  function play(step) {
    const kinds = step.split(' ');
    const files = kinds.map((kind) => kind === 'write' && `${randomUUID()}.txt`);
    const client = (at) => ({ call: 'weather', args: { city: `${at}` } });
    const calls = kinds.map((kind, at) => ({ read: READ, client: client(at) })[kind]);
    site.model.script(['Working.', ...calls.map((it, at) => it ?? write(files[at]))], ['Done.']);
    const written = () => files.map((file) => file && existsSync(`${site.server.folder}/${file}`));
    const ran = [];
    return {
      tool({ city }) {
        ran.push([Number(city), written()]);
        return `Snow ${city}`;
      },
      check() {
        // Each of the client's calls ran once, after the writes before it and before the others.
        const seenAt = (at) => files.map((file, other) => Boolean(file) && other < at);
        expect(ran).toEqual(kinds.flatMap((it, at) => (it === 'client' ? [[at, seenAt(at)]] : [])));
        expect(written()).toEqual(files.map(Boolean));
        const result = (kind, at) => ({ read: '4711', client: `Snow ${at}` })[kind] ?? files[at];
        expect(site.seen().filter(({ role }) => role === 'tool')).toMatchObject(
          kinds.map((kind, at) => ({ content: expect.stringContaining(result(kind, at)) })),
        );
      },
    };
  }

  const hasAnyApproval = ({ messages }) =>
    messages.at(-1).parts.some(({ state }) => state === 'approval-responded');

  describe.each([
    ["the SDK's helpers", hasApprovals],
    ["the manual's condition", hasAnyApproval],
  ])('the AI SDK sends decisions by itself, and only once, with %s', (_, hasDecisions) => {
    test.each(STEPS)('%s', async (step) => {
      const { tool, check } = play(step);
      const api = `${site.server.url}/v1/agents/default/chat`;
      let requests = 0;
      const body = () => (requests++, { tools: { weather: WEATHER } });
      const calls = [];
      const chat = new Chat({
        id: randomUUID(),
        transport: new DefaultChatTransport({ api, headers: site.headers, body }),
        sendAutomaticallyWhen: (state) => hasDecisions(state) || hasResults(state),
        onToolCall: ({ toolCall }) => void calls.push(toolCall),
      });
      await chat.sendMessage({ text: 'Go' });
      const asking = () => chat.parts.filter(({ state }) => state === 'approval-requested');
      const stored = `/v1/agents/default/chat/${chat.id}/messages`;
      const decisions = step.match(/write|client/g).length;
      // The user takes the last approval first, and then the client's calls.
      for (let done = 0; done < decisions; done++) {
        await until(() => chat.status === 'ready' && asking().length + calls.length > 0);
        await validateUIMessages({ messages: (await site.call(stored)).data });
        if (calls.length > 0 && (done > 0 || asking().length === 0)) {
          const { toolCallId, input } = calls.shift();
          await chat.addToolOutput({ toolCallId, output: tool(input) });
        } else {
          await chat.addToolApprovalResponse({ id: asking().at(-1).approval.id, approved: true });
        }
        await setImmediate();
      }
      await chat.endsWith('Done.');
      check();
      expect(calls).toEqual([]);
      expect(requests).toBeLessThanOrEqual(decisions + 1);
      const parts = step.split(' ').map(() => ({ state: 'output-available' }));
      expect(chat.parts).toMatchObject([{ text: 'Working.' }, ...parts, { text: 'Done.' }]);
      await expectStored(site, chat);
    });
  });

  test.each(STEPS)('AG-UI shows a call only when its turn has come: %s', async (step) => {
    const { tool, check } = play(step);
    const url = `${site.server.url}/v1/agents/default/ag-ui`;
    const initialMessages = [{ id: 'u', role: 'user', content: 'Go' }];
    const agent = new HttpAgent({ url, headers: site.headers, initialMessages });
    for (let left = 5; left > 0 && agent.messages.at(-1).content !== 'Done.'; left--) {
      const approval = { status: 'resolved', payload: { approved: true } };
      const resume = agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, ...approval }));
      const { newMessages } = await agent.runAgent({ tools: [WEATHER], resume });
      // As CopilotKit does, it runs every call of its own tool that is in a new message.
      for (const call of newMessages.flatMap(({ toolCalls }) => toolCalls ?? [])) {
        if (call.function.name !== 'weather') continue;
        const content = tool(JSON.parse(call.function.arguments));
        agent.addMessage({ id: randomUUID(), role: 'tool', toolCallId: call.id, content });
      }
    }
    check();
    expect(agent.messages.filter(({ role }) => role === 'tool').length).toBe(
      step.split(' ').length,
    );
  });

  const completions = () =>
    new OpenAI({ baseURL: `${site.server.url}/v1`, apiKey: site.server.apiKey }).chat.completions;
  const request = { model: 'writer', messages: [{ role: 'user', content: 'Go' }] };
  const noneIsPaused = () =>
    until(async () => (await site.call('/v1/runs?agent=writer&status=paused')).data.length === 0);

  describe.each([{ stream: false }, { stream: true }, { parallel_tool_calls: false }])(
    'on the OpenAI route with %j',
    (more) => {
      test.each(STEPS)('every call runs, in order: %s', async (step) => {
        const { tool, check } = play(step);
        const runnable = { ...WEATHER, function: tool, parse: JSON.parse };
        const tools = [{ type: 'function', function: runnable }];
        const runner = completions().runTools({ ...request, tools, ...more });
        expect(await runner.finalContent()).toMatch(/Done\.$/);
        check();
        const ids = runner.allChatCompletions().map(({ id }) => id);
        expect(new Set(ids).size).toBe(ids.length);
        const most = Math.max(...runner.messages.map(({ tool_calls }) => tool_calls?.length ?? 0));
        if ('parallel_tool_calls' in more) expect(most).toBeLessThan(2);
        await noneIsPaused();
      });
    },
  );

  describe('on the OpenAI route', () => {
    const tools = [{ type: 'function', function: WEATHER }];

    /** Gives the request with the result of a call that a write waits behind. */
    async function paused(file) {
      site.model.script([{ call: 'weather' }, write(file)], ['Done.'], ['Again.']);
      const { message } = (await completions().create({ ...request, tools })).choices[0];
      const result = { role: 'tool', tool_call_id: message.tool_calls[0].id, content: 'Snow' };
      return { ...request, tools, messages: [...request.messages, message, result] };
    }

    test.each([
      ['Leave it', (next) => next.messages.push({ role: 'user', content: 'Leave it' })],
      ['Be kind', (next) => next.messages.unshift({ role: 'system', content: 'Be kind' })],
      ['"temperature":0.5', (next) => (next.temperature = 0.5)],
    ])('a changed request is honoured, and a waiting call does not run: %s', async (to, change) => {
      const next = await paused('never.txt');
      change(next);
      await completions().create(next);
      expect(JSON.stringify(site.model.requests.at(-1))).toContain(to);
      expect(site.seen().filter(({ role }) => role === 'tool')).toMatchObject([
        { content: 'Snow' },
        { content: expect.stringContaining('did not run') },
      ]);
      await noneIsPaused();
      expect(existsSync(`${site.server.folder}/never.txt`)).toBe(false);
    });

    test('results that are sent twice repeat no call, and hide none that ran', async () => {
      const next = await paused('once.txt');
      await completions().create(next);
      const first = site.seen();
      expect((await completions().create(next)).choices[0].message.content).toBe('Again.');
      expect(site.seen()).toEqual(first);
      expect(first.at(-1).content).toContain('once.txt');
    });
  });
});
