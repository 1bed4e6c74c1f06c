// Requests in the shapes that well-known front ends and libraries send by default.

import { randomUUID } from 'node:crypto';

import { HttpAgent } from '@ag-ui/client';
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithToolCalls } from 'ai';
import OpenAI from 'openai';
import { describe, expect, test } from 'vitest';

import { Chat } from './chat.js';
import { noServer, PIXEL, READ, useSite, WEATHER, write } from './support.js';

const user = (content) => ({ role: 'user', content });

describe.skipIf(noServer)('on the OpenAI route', () => {
  const site = useSite();
  const complete = async (body) => {
    const client = new OpenAI({ baseURL: `${site.server.url}/v1`, apiKey: site.server.apiKey });
    const request = { model: 'default', messages: [user('Hi')], ...body };
    const done = body.stream
      ? client.chat.completions.stream(request).finalChatCompletion()
      : client.chat.completions.create(request);
    return (await done).choices[0].message;
  };

  const neutral = { temperature: 1, top_p: 1, presence_penalty: 0, frequency_penalty: 0 };
  test.each(
    Object.entries({
      "Open WebUI's titles and tags": { stream: false, max_tokens: 1000 },
      LibreChat: { ...neutral, user: '66f1', stream: true },
      LangChain: { ...neutral, n: 1, stream: true, stream_options: { include_usage: true } },
      'a client that writes every field': {
        ...{ seed: null, stop: null, tools: null, tool_choice: null, reasoning_effort: null },
        ...{ logit_bias: {}, logprobs: false, top_logprobs: null, functions: [], top_k: -1 },
        ...{ modalities: ['text'], response_format: { type: 'text' }, parallel_tool_calls: true },
        ...{ store: false, metadata: { app: 'shop' }, service_tier: 'auto', prompt_cache_key: 'k' },
      },
    }),
  )('the defaults of %s are taken', async (_, body) => {
    site.model.script(['Hello.']);
    expect((await complete(body)).content).toBe('Hello.');
  });

  test("Open WebUI's ask_user is its own, and the agent's steps stay in later turns", async () => {
    const parameters = { type: 'object', properties: { questions: { type: 'array' } } };
    const tools = [{ type: 'function', function: { name: 'ask_user', parameters } }];
    const asking = { call: 'ask_user', args: { questions: ['Which?'] } };
    site.model.script([READ], [asking], ['Blue.'], ['Yes.']);
    const { tool_calls } = await complete({ stream: true, tools });
    expect(tool_calls).toMatchObject([{ function: { name: 'ask_user' } }]);
    // It sends the images of a tool's result in a user message after it.
    const messages = [
      user('Hi'),
      { role: 'assistant', content: '', tool_calls },
      { role: 'tool', tool_call_id: tool_calls[0].id, content: 'This one' },
      user([{ type: 'image_url', image_url: { url: PIXEL } }]),
    ];
    const steps = [{}, {}, { content: expect.stringContaining('4711') }, {}];
    await complete({ stream: true, tools, messages });
    expect(site.seen()).toMatchObject([...steps, { content: 'This one' }, { role: 'user' }]);
    messages.push({ role: 'assistant', content: 'Blue.' }, user('Sure?'));
    await complete({ stream: true, tools, messages });
    expect(site.seen()).toMatchObject([...steps, {}, {}, { content: 'Blue.' }, user('Sure?')]);
  });
});

describe.skipIf(noServer)('CopilotKit', () => {
  const site = useSite();
  const add = (agent, message) => agent.addMessage({ id: randomUUID(), ...message });
  const page = (value) => [{ description: 'Page', value }];
  const forwardedProps = { __copilotkitRequestId: 'request-1' };
  // Zod 3's output, from which it strips `$schema`.
  const properties = {
    at: {
      type: 'array',
      minItems: 2,
      maxItems: 2,
      items: [{ type: 'number' }, { type: 'number' }],
    },
    file: { type: 'string', pattern: '^[\\w-.]+$' },
  };
  const tools = [{ name: 'go', description: '', parameters: { type: 'object', properties } }];
  const GO = { call: 'go', args: { at: [1, 2], file: 'a-b.txt' } };

  function open() {
    const url = `${site.server.url}/v1/agents/default/ag-ui`;
    const agent = new HttpAgent({ url, headers: site.headers });
    add(agent, user('Go'));
    return agent;
  }

  function answer(agent, content) {
    const { toolCalls } = agent.messages.findLast((message) => message.toolCalls);
    add(agent, { role: 'tool', toolCallId: toolCalls[0].id, content });
  }

  test('the model is told the context that comes with a result, if it has changed', async () => {
    site.model.script([GO], [GO], [GO], ['There.']);
    const agent = open();
    const told = [];
    for (const context of [page('Home'), page('Cart'), page('Cart'), []]) {
      if (told.length > 0) answer(agent, 'Done');
      await agent.runAgent({ tools, context, forwardedProps });
      told.push(JSON.stringify(site.seen().at(-1).content).match(/Page: \w+|none now|Done/)[0]);
    }
    const offered = site.model.requests.at(-1).tools.at(-1).function.parameters;
    expect(offered.properties.file.pattern).toBe('^[\\w\\-.]+$');
    expect(told).toEqual(['Page: Home', 'Page: Cart', 'Done', 'none now']);
    expect(agent.messages.filter(({ role }) => role === 'user')).toMatchObject([user('Go')]);
    expect(agent.messages.at(-1).content).toBe('There.');
  });

  test("the state, and an image in a tool's result, reach the model", async () => {
    site.model.script([GO], ['A pixel.']);
    const agent = open();
    agent.setState({ cart: 2 });
    await agent.runAgent({ tools });
    expect(JSON.stringify(site.seen())).toContain('State: {\\"cart\\":2}');
    const source = { type: 'data', mimeType: 'image/png', value: PIXEL.split(',')[1] };
    answer(agent, [{ type: 'image', source }]);
    await agent.runAgent({ tools });
    expect(JSON.stringify(site.seen().at(-1))).toContain(PIXEL);
  });

  test('its suggestions force a tool, and other model settings are refused by name', async () => {
    site.model.script([GO]);
    const toolChoice = { type: 'function', function: { name: 'go' } };
    await open().runAgent({ tools, forwardedProps: { toolChoice, temperature: 0.5 } });
    expect(site.model.requests.at(-1)).toMatchObject({ tool_choice: toolChoice, temperature: 0.5 });
    const refused = open().runAgent({ forwardedProps: { topP: 0.5 } });
    await expect(refused).rejects.toThrow('`forwardedProps.topP`');
  });

  test("the real result replaces the approval that it writes down as a call's result", async () => {
    site.model.script([write('kit.txt')], ['Done.']);
    const agent = open();
    await agent.runAgent();
    const [payload, [{ id }]] = [{ approved: true }, agent.pendingInterrupts];
    answer(agent, JSON.stringify(payload));
    await agent.runAgent({ resume: [{ interruptId: id, status: 'resolved', payload }] });
    const results = agent.messages.filter(({ role }) => role === 'tool');
    expect(results).toMatchObject([{ content: expect.stringContaining('kit.txt') }]);
  });
});

describe.skipIf(noServer)('assistant-ui', () => {
  const site = useSite();
  const ROUTE = '/v1/agents/default/chat';
  const open = (body, init) =>
    new Chat({
      id: randomUUID(),
      transport: new DefaultChatTransport({
        api: site.server.url + ROUTE,
        headers: site.headers,
        body,
      }),
      ...init,
    });

  test('its instructions and settings are honoured, and are not shown as messages', async () => {
    site.model.script([{ call: 'weather' }], ['Cold.']);
    const body = {
      ...{ system: 'Be brief.', tools: { weather: WEATHER }, config: {}, metadata: { custom: {} } },
      callSettings: { temperature: 0.5, topP: 1 },
    };
    const sendAutomaticallyWhen = lastAssistantMessageIsCompleteWithToolCalls;
    const chat = open(() => body, { sendAutomaticallyWhen });
    await chat.sendMessage({ text: 'Go' });
    expect(JSON.stringify(site.seen())).toContain('Be brief.');
    expect(site.model.requests.at(-1).temperature).toBe(0.5);
    body.system = 'Be kind.';
    await chat.addToolOutput({ toolCallId: chat.parts[0].toolCallId, output: 'Snow' });
    await chat.endsWith('Cold.');
    expect(JSON.stringify(site.seen().at(-1))).toContain('Be kind.');
    const stored = await site.call(`${ROUTE}/${chat.id}/messages`);
    expect(JSON.stringify([stored, chat.messages])).not.toMatch(/Be brief|Be kind|steering/);
  });

  test.each([
    [{ config: { modelName: 'other' } }, '`config`'],
    [{ callSettings: { seed: 1 } }, '`callSettings.seed`'],
    [{ model: 'other' }, '`model`'],
    [{ tools: ['search'] }, '`tools`'],
  ])('%j is refused by name', async (body, name) => {
    const chat = open(body);
    await chat.sendMessage({ text: 'Go' });
    expect(chat.error.message).toContain(name);
  });
});
