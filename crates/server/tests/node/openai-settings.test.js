// What the OpenAI route does with each parameter.

import OpenAI from 'openai';
import { zodResponseFormat } from 'openai/helpers/zod';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';

import { FILTERED, noServer, READ, useSite, WEATHER } from './support.js';

const config = `
[agents.brief]
model = "mock:m"
max_output_tokens = 50

[agents.typed]
model = "mock:m"
output_schema = { type = "object", required = ["total"] }
`;

describe.skipIf(noServer)('openai', () => {
  const site = useSite(config);
  const completions = () =>
    new OpenAI({ baseURL: `${site.server.url}/v1`, apiKey: site.server.apiKey }).chat.completions;
  const ask = (more) => ({
    model: 'default',
    messages: [{ role: 'user', content: 'Hi' }],
    ...more,
  });
  const sent = () => site.model.requests.at(-1);
  const offered = () => (sent().tools ?? []).map((tool) => tool.function.name);
  const named = (name) => ({ type: 'function', function: { name } });
  const tools = [{ type: 'function', function: WEATHER }, named('clock')];

  describe.each([false, true])('(stream: %s)', (stream) => {
    async function choice(more) {
      const done = stream
        ? completions().stream(ask(more)).finalChatCompletion()
        : completions().parse(ask(more));
      return (await done).choices[0];
    }

    test('the answer ends before a stop text, even one that is split', async () => {
      for (const stop of ['END', ['', 'never', 'END']]) {
        site.model.script(['One E', 'ND two']);
        const answer = { message: { content: 'One ' }, finish_reason: 'stop' };
        expect(await choice({ stop })).toMatchObject(answer);
      }
    });

    test('only the JSON that fits the schema is delivered', async () => {
      const unfit = ['{"total": "three"}'];
      site.model.script(['Looking.', READ], unfit, ['```json\n', '{"total": 3}', '\n```']);
      const response_format = zodResponseFormat(z.object({ total: z.number() }), 'sum');
      const { message } = await choice({ response_format });
      expect(message).toMatchObject({ content: '{"total": 3}', parsed: { total: 3 } });
    });

    test.each([{ response_format: { type: 'json_object' } }, { model: 'typed' }])(
      'prose is asked for again with %j',
      async (more) => {
        site.model.script(['Three.'], ['{"to', { cut: true }], ['{"total": 3}']);
        expect((await choice(more)).message.content).toBe('{"total": 3}');
      },
    );

    test('an answer that never fits is an error', async () => {
      site.model.respond = () => ['Three.'];
      const asking = choice({ response_format: { type: 'json_object' } });
      await expect(asking).rejects.toThrow('does not fit');
    });

    test('a blank response is tried again', async () => {
      site.model.script(['\n', ' '], [' ', 'Here.']);
      expect((await choice()).message.content).toBe(' Here.');
    });

    test('a prompt that the provider declines ends with content_filter', async () => {
      site.model.script([FILTERED]);
      const response = await completions().create(ask({ stream })).asResponse();
      expect(await response.text()).toContain('"finish_reason":"content_filter"');
    });
  });

  test("temperature and the output limit reach the model, within the agent's limit", async () => {
    site.model.respond = () => ['Hello.'];
    for (const [more, limit] of [
      [{ max_tokens: 20 }, 20],
      [{ max_completion_tokens: 30, max_tokens: 40 }, 30],
      [{ max_completion_tokens: 9000 }, 50],
    ]) {
      await completions().create(ask({ model: 'brief', temperature: 0, ...more }));
      expect(sent().max_completion_tokens ?? sent().max_tokens).toBe(limit);
      expect(sent().temperature).toBe(0);
    }
  });

  const allowed = (mode) => ({
    type: 'allowed_tools',
    allowed_tools: { mode, tools: [named('weather')] },
  });
  test.each([
    ['required', 'required', ['weather', 'clock']],
    [named('weather'), named('weather'), ['weather']],
    [allowed('required'), 'required', ['weather']],
    [allowed('auto'), 'auto', ['weather']],
  ])('tool_choice %j reaches the model', async (tool_choice, told, own) => {
    site.model.script([{ call: 'weather' }]);
    const { choices } = await completions().create(ask({ tools, tool_choice }));
    expect(choices[0].message.tool_calls).toMatchObject([named('weather')]);
    expect(sent().tool_choice ?? 'auto').toEqual(told);
    expect(offered().filter((name) => ['weather', 'clock'].includes(name))).toEqual(own);
  });

  test("a required call is one of the caller's, after any of the agent's own", async () => {
    site.model.script([READ], ['It is 4711.'], [{ call: 'clock' }]);
    const { choices } = await completions().create(ask({ tools, tool_choice: 'required' }));
    expect(choices[0].message.tool_calls).toMatchObject([named('clock')]);
  });

  test('tool_choice none leaves the model no tool to call', async () => {
    site.model.script(['Hello.']);
    await completions().create(ask({ tools, tool_choice: 'none' }));
    expect(sent().tool_choice === 'none' ? [] : offered()).toEqual([]);
  });

  test('the name of a user reaches the model', async () => {
    site.model.script(['Hello.']);
    await completions().create(ask({ messages: [{ role: 'user', name: 'Ana', content: 'Hi' }] }));
    expect(JSON.stringify(site.seen())).toMatch(/Ana: .*Hi/);
  });

  test.each([
    { temperature: 3 },
    { temperature: '1' },
    { max_tokens: 0 },
    { max_completion_tokens: 1.5 },
    { stop: [1] },
    { n: 2 },
    { top_p: 0.9 },
    { top_k: 40 },
    { frequency_penalty: 0.5 },
    { presence_penalty: -1 },
    { seed: 0 },
    { logit_bias: { 42: -100 } },
    { logprobs: true },
    { reasoning_effort: 'high' },
    { verbosity: 'low' },
    { modalities: ['text', 'audio'] },
    { web_search_options: {} },
    { functions: [WEATHER] },
    { temprature: 0 },
    { tool_choice: 'required' },
    { tool_choice: named('read_file'), tools },
    { tool_choice: 'sometimes' },
    { tools: [{ type: 'custom', custom: { name: 'grammar' } }] },
    { response_format: { type: 'grammar' } },
    { response_format: { type: 'json_schema', json_schema: { name: 'none' } } },
    { response_format: { type: 'json_object', schema: { required: ['total'] } } },
    { parallel_tool_calls: 'no' },
  ])('%j is refused by name', async (more) => {
    const before = site.model.requests.length;
    await expect(completions().create(ask(more))).rejects.toMatchObject({
      status: 400,
      message: expect.stringContaining(`\`${Object.keys(more)[0]}`),
    });
    expect(site.model.requests.length).toBe(before);
  });
});
