// An agent that runs elsewhere, read in both of OpenAI's formats.

import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

import { listen, startServer } from '@runstream/testkit';
import OpenAI from 'openai';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';

import { callsOf, outputFor, read, textOf, tools } from './responses.js';
import { noServer, WEATHER } from './support.js';

const SOURCE = { url: 'https://example.com/sky', title: 'Sky' };
const CITATION = { type: 'url_citation', ...SOURCE, start_index: 0, end_index: 0 };

const says = (id, ...deltas) => [
  { type: 'text-start', id },
  ...deltas.map((delta) => ({ type: 'text-delta', id, delta })),
  { type: 'text-end', id },
];
const calls = (toolCallId, toolName) => ({
  type: 'tool-input-available',
  toolCallId,
  toolName,
  input: { city: 'Oslo' },
});
const step = (...frames) => [{ type: 'start-step' }, ...frames, { type: 'finish-step' }];
const message = (...frames) => [{ type: 'start' }, ...frames, { type: 'finish' }, '[DONE]'];

describe.skipIf(noServer)('an outside agent', () => {
  const [script, requests] = [[], []];
  let endpoint, server, client;
  beforeAll(async () => {
    const play = async (request, response) => {
      requests.push(await json(request));
      const frames = script.shift().map((it) => (it === '[DONE]' ? it : JSON.stringify(it)));
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.end(frames.map((frame) => `data: ${frame}\n\n`).join(''));
    };
    endpoint = await listen(createServer(play));
    const agent = (name, format) =>
      `[agents.${name}]\nurl = "${endpoint.url}"\nformat = "${format}"\n`;
    server = await startServer({
      config:
        agent('app', 'ai-sdk') + agent('graph', 'ag-ui') + agent('hosted', 'openai-responses'),
    });
    client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: server.apiKey, maxRetries: 0 });
  });
  afterAll(async () => {
    await server.close();
    await endpoint.close();
  });
  beforeEach(() => void (script.length = 0));
  const hi = { role: 'user', content: 'Hi' };
  const asResponse = (more) => ({ model: 'app', input: [hi], ...more });
  const asChat = (more) => ({ model: 'app', messages: [hi], ...more });

  test("is sent a caller's model settings if it speaks OpenAI's format, and else refuses them", async () => {
    const settings = {
      instructions: 'Be brief.',
      temperature: 0.2,
      max_output_tokens: 99,
      reasoning: { effort: 'low' },
      tool_choice: 'required',
    };
    script.push([{ type: 'response.completed', response: { status: 'completed', output: [] } }]);
    await client.responses.create(asResponse({ model: 'hosted', tools, ...settings }));
    const instructions = expect.stringMatching(/^Be brief\./);
    expect(requests.at(-1)).toMatchObject({ ...settings, instructions });
    const refused = client.responses.create(asResponse({ temperature: 0.2 }));
    await expect(refused).rejects.toThrow('`temperature` cannot be set');
  });

  test.each([false, true])('has its text, calls and sources shown (stream: %s)', async (stream) => {
    const frames = message(
      ...step(...says('a', 'Looking.'), calls('c1', 'search'), {
        type: 'tool-output-available',
        toolCallId: 'c1',
        output: 'Snow',
      }),
      ...step(
        { type: 'source-url', sourceId: 's', ...SOURCE },
        { type: 'data-weather', data: { sky: 'snow' } },
        ...says('b', 'It ', 'is '),
        ...says('c', 'cold.'),
      ),
    );
    script.push(frames, frames);
    const { responses, chat } = client;
    const response = await (stream
      ? responses.stream(asResponse()).finalResponse()
      : responses.create(asResponse()));
    expect(response).toMatchObject({
      status: 'completed',
      output: [
        { content: [{ text: 'Looking.' }] },
        { type: 'mcp_call', name: 'search', arguments: '{"city":"Oslo"}', output: 'Snow' },
        { status: 'completed', content: [{ text: 'It is cold.', annotations: [CITATION] }] },
      ],
    });
    const { choices } = await (stream
      ? chat.completions.stream(asChat()).finalChatCompletion()
      : chat.completions.create(asChat()));
    const content = stream ? 'Looking.\n\nIt is cold.' : 'It is cold.';
    expect(choices).toMatchObject([
      { finish_reason: 'stop', message: { content, annotations: [{ url_citation: SOURCE }] } },
    ]);
    expect(choices[0].message.tool_calls ?? []).toEqual([]);
  });

  test("hands out the client's calls, and is sent their results", async () => {
    const asking = message(...step(...says('a', 'Asking.'), calls('c1', 'weather')));
    const answer = message(...step(...says('a', 'Cold.')));
    const answered = { type: 'tool-weather', state: 'output-available', output: 'Snow' };
    const lastParts = () => requests.at(-1).messages.at(-1).parts;
    script.push(asking, answer, answer, asking, answer);

    const first = await client.responses.create(asResponse({ tools }));
    const result = outputFor(callsOf(first)[0], 'Snow');
    for (const more of [
      { previous_response_id: first.id, input: [result] },
      { input: [hi, ...first.output, result] },
    ]) {
      expect((await client.responses.create(asResponse({ tools, ...more }))).output_text).toBe(
        'Cold.',
      );
      expect(lastParts()).toContainEqual(expect.objectContaining(answered));
    }

    const weather = { type: 'function', function: { ...WEATHER, function: () => 'Snow' } };
    const runner = client.chat.completions.runTools(asChat({ tools: [weather] }));
    expect([await runner.finalContent(), runner.messages[1].content]).toEqual(['Cold.', 'Asking.']);
    expect(lastParts()).toContainEqual(expect.objectContaining(answered));
  });

  test('that speaks AG-UI is read and continued in the same way', async () => {
    const ids = { threadId: 't', runId: 'r' };
    const run = (...events) => [
      { type: 'RUN_STARTED', ...ids },
      ...events,
      { type: 'RUN_FINISHED', ...ids },
    ];
    const writes = (messageId, delta) => ({ type: 'TEXT_MESSAGE_CHUNK', messageId, delta });
    const uses = (toolCallId, toolCallName) => [
      { type: 'TOOL_CALL_START', toolCallId, toolCallName },
      { type: 'TOOL_CALL_ARGS', toolCallId, delta: '{}' },
      { type: 'TOOL_CALL_END', toolCallId },
    ];
    const asking = run(
      writes('a', 'Looking.'),
      ...uses('c1', 'search'),
      { type: 'TOOL_CALL_RESULT', messageId: 'm', toolCallId: 'c1', content: 'Found' },
      { type: 'STATE_SNAPSHOT', snapshot: { sky: 'grey' } },
      writes('b', 'Asking.'),
      ...uses('c2', 'weather'),
    );
    const answer = run(writes('c', 'Cold.'));
    const results = () => requests.at(-1).messages.filter(({ role }) => role === 'tool');
    script.push(asking, answer, asking, answer);

    const request = { model: 'graph', tools };
    const first = await client.responses.stream(asResponse(request)).finalResponse();
    expect(first.output.map(({ type }) => type).join(' ')).toBe(
      'message mcp_call message function_call',
    );
    const input = [outputFor(callsOf(first)[0], 'Snow')];
    const second = await client.responses.create({
      ...request,
      input,
      previous_response_id: first.id,
    });
    expect(second.output_text).toBe('Cold.');
    expect(results()).toMatchObject([{ content: 'Found' }, { toolCallId: 'c2', content: 'Snow' }]);

    const weather = { type: 'function', function: { ...WEATHER, function: () => 'Rain' } };
    const runner = client.chat.completions.runTools(
      asChat({ model: 'graph', stream: true, tools: [weather] }),
    );
    expect([await runner.finalContent(), runner.messages[1].content]).toEqual([
      'Cold.',
      'Looking.\n\nAsking.',
    ]);
    expect(results()).toMatchObject([{ content: 'Found' }, { toolCallId: 'c2', content: 'Rain' }]);
  });

  test('that asks for approval is denied', async () => {
    const approval = { type: 'tool-approval-request', approvalId: 'p', toolCallId: 'c1' };
    script.push(
      message(...step(calls('c1', 'pay'), approval)),
      message(...step(...says('a', 'Not paid.'))),
    );
    expect((await client.responses.create(asResponse())).output).toMatchObject([
      { type: 'mcp_call', name: 'pay', status: 'failed' },
      { content: [{ text: 'Not paid.' }] },
    ]);
  });

  test('whose stream is cut has not answered', async () => {
    const cut = message(...step(...says('a', 'Half'))).slice(0, 4);
    script.push(cut, cut);
    const events = await read(client.responses.create(asResponse({ stream: true })));
    expect(textOf(events)).toBe('Half');
    expect(events.at(-1).response).toMatchObject({
      status: 'failed',
      error: { type: 'interrupted' },
      output: [{ status: 'incomplete' }],
    });
    await expect(client.chat.completions.create(asChat())).rejects.toMatchObject({
      status: 502,
      code: 'interrupted',
    });
  });

  test('refuses by name what it cannot honour', async () => {
    const refused = client.responses.create(asResponse({ instructions: 'Obey.' }));
    await expect(refused).rejects.toMatchObject({ status: 400, param: 'instructions' });
  });

  test("keeps the items of OpenAI's hosted tools", async () => {
    const search = {
      type: 'web_search_call',
      status: 'completed',
      action: { type: 'search', query: 'sky' },
    };
    const said = { type: 'message', id: 'msg_1', role: 'assistant', content: [] };
    const at = { item_id: 'msg_1', output_index: 1, content_index: 0 };
    const frames = [
      { type: 'response.output_item.done', output_index: 0, item: { ...search, id: 'ws_1' } },
      { type: 'response.output_item.added', output_index: 1, item: said },
      { type: 'response.output_text.delta', ...at, delta: 'Cold.' },
      {
        type: 'response.output_text.annotation.added',
        ...at,
        annotation_index: 0,
        annotation: CITATION,
      },
      { type: 'response.completed', response: { status: 'completed', output: [] } },
    ];
    script.push(frames, frames);
    const { output } = await client.responses
      .stream({ model: 'hosted', input: 'Hi' })
      .finalResponse();
    expect(output).toMatchObject([
      search,
      { content: [{ text: 'Cold.', annotations: [CITATION] }] },
    ]);
    await client.responses.create({ model: 'hosted', input: [hi, ...output, hi] });
    expect(JSON.stringify(requests.at(-1).input)).toContain('Cold.');
  });
});
