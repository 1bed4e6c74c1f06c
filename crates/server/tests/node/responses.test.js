import { existsSync } from 'node:fs';

import { gate } from '@runstream/testkit';
import { zodTextFormat } from 'openai/helpers/zod';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';

import { callsOf, read, responsesOf, runOf, textOf, tools, weather } from './responses.js';
import { FILTERED, noServer, PIXEL, READ, REFUSED, until, useSite, write } from './support.js';

const config = `
[agents.hasty]
model = "mock:m"
tools = ["read_file"]
max_steps = 1
`;

describe.skipIf(noServer)('a response', () => {
  const site = useSite(config);
  const { api, ask, create, said } = responsesOf(site);

  test('honours its request, and repeats it when it is retrieved', async () => {
    site.model.script(['A ', 'pixel.']);
    const note = { type: 'input_file', filename: 'a.txt', file_data: btoa('Words.') };
    const content = [{ type: 'input_image', image_url: PIXEL }, note];
    const echoed = { instructions: 'Be brief.', metadata: { a: 'b' }, temperature: 0, user: 'ada' };
    const more = { max_output_tokens: 50, reasoning: { effort: 'low' }, ...echoed };
    const response = await create({ input: [{ role: 'user', content }], ...more });
    expect(response).toMatchObject({ status: 'completed', output_text: 'A pixel.', ...more });
    expect(response.usage).toMatchObject({ input_tokens: 10, output_tokens: 2, total_tokens: 12 });
    expect(site.model.requests.at(-1)).toMatchObject({ temperature: 0, reasoning_effort: 'low' });
    expect(said('system', 'user')).toMatchObject([
      'Be brief.',
      [{ image_url: { url: PIXEL } }, { text: 'a.txt:\nWords.\n' }],
    ]);
    expect(await api().retrieve(response.id)).toEqual(response);
  });

  test("shows the server's calls as done, and the accumulator agrees", async () => {
    const step = [{ reasoning: 'Hm.' }, 'Looking.', READ, write('denied.txt')];
    site.model.script(
      step,
      ['\n', { call: 'helper', args: { task: 'Count' } }],
      ['3'],
      ['47', '11'],
    );
    const stream = api().stream(ask());
    const snapshots = [];
    stream.on('response.output_text.delta', ({ snapshot }) => snapshots.push(snapshot));
    const { output, usage } = await stream.finalResponse();
    expect(snapshots).toEqual(['Looking.', '47', '4711']);
    expect(output.map(({ type }) => type).join(' ')).toBe(
      'reasoning message mcp_call mcp_call mcp_call message',
    );
    const called = (name) => output.find((item) => item.name === name);
    expect(called('read_file').output).toContain('4711');
    expect(called('write_file').error.content).toContain('nobody to ask');
    expect(called('helper')).toMatchObject({ server_label: 'default', output: '3' });
    expect(usage.input_tokens).toBe(40);
    expect(existsSync(`${site.server.folder}/denied.txt`)).toBe(false);
  });

  test('with a schema has only the answer that fits', async () => {
    site.model.script(['Looking.', READ], ['4711'], ['{"code":', '4711}']);
    const text = { format: zodTextFormat(z.object({ code: z.number() }), 'note') };
    const response = await api().stream(ask({ text })).finalResponse();
    expect(response).toMatchObject({ output_text: '{"code":4711}', output_parsed: { code: 4711 } });
  });

  test('makes a call that is required, and keeps that out of the conversation', async () => {
    site.model.script(['No.'], [weather('Oslo')]);
    const response = await create({ tools, tool_choice: 'required', instructions: 'Be brief.' });
    expect(said('system')).toEqual([expect.stringContaining('one of these tools: weather')]);
    expect(response).toMatchObject({ instructions: 'Be brief.', tool_choice: 'required' });
    site.model.script([weather('Oslo')]);
    expect(
      callsOf(await create({ tools, tool_choice: { type: 'function', name: 'weather' } })),
    ).toHaveLength(1);
    expect(site.model.requests.at(-1).tool_choice).toMatchObject({ function: { name: 'weather' } });
  });

  test.each([
    ['default', ['Half', { finish: 'length' }], 'max_output_tokens'],
    ['default', [FILTERED], 'content_filter'],
    ['hasty', [READ], 'max_messages'],
  ])('of %s that is cut short is incomplete: %j', async (model, script, reason) => {
    site.model.respond = () => script;
    expect((await read(create({ model, stream: true }))).at(-1)).toMatchObject({
      type: 'response.incomplete',
      response: { status: 'incomplete', incomplete_details: { reason }, completed_at: null },
    });
  });

  test('that fails is an error, which the client is told not to repeat', async () => {
    site.model.script([REFUSED]);
    const error = await create().catch((thrown) => thrown);
    expect(error).toMatchObject({ status: 502, code: 'auth' });
    expect(error.headers.get('x-should-retry')).toBe('false');
    const id = error.headers.get('runstream-run-id').replace('run_', 'resp_');
    expect(await api().retrieve(id)).toMatchObject({ status: 'failed', error: { type: 'auth' } });
  });

  test('is tried again only until its text has been sent', async () => {
    site.model.script([{ reasoning: 'Hm.' }, { cut: true }], [' ', { cut: true }], ['Right.']);
    expect(await api().stream(ask()).finalResponse()).toMatchObject({
      output: [{ type: 'reasoning', status: 'incomplete' }, { status: 'completed' }],
      output_text: 'Right.',
    });
    site.model.script(['Wrong', { cut: true }], ['Right.']);
    expect((await create()).output_text).toBe('Right.');

    site.model.script(['Wrong', { cut: true }], ['Right.']);
    const before = site.model.requests.length;
    const events = await read(create({ stream: true }));
    const { type, response } = events.at(-1);
    expect([type, textOf(events)]).toEqual(['response.failed', 'Wrong']);
    expect(response.output).toMatchObject([{ status: 'incomplete' }]);
    expect((await site.call(`/v1/runs/${runOf(response)}`)).status).toBe('failed');
    expect(site.model.requests.length).toBe(before + 1);
  });

  test.each([false, true])('is cancelled when its client leaves (stream: %s)', async (stream) => {
    site.model.script(['Slow', gate()]);
    const [leaving, before] = [new AbortController(), site.model.requests.length];
    const request = create({ stream }, { signal: leaving.signal }).catch(() => undefined);
    await until(() => site.model.requests.length > before);
    leaving.abort();
    await request;
    await site.reaches('cancelled');
  });

  test('that is not to be stored is deleted, and its usage still counts', async () => {
    site.model.script(['Secret.']);
    const response = await create({ store: false, user: 'brief' });
    expect(response).toMatchObject({ output_text: 'Secret.', store: false });
    await expect(api().retrieve(response.id)).rejects.toMatchObject({ status: 404 });
    await expect(create({ previous_response_id: response.id })).rejects.toMatchObject({
      code: 'previous_response_not_found',
    });
    await until(async () => (await site.call(`/v1/runs/${runOf(response)}`)).error?.code);
    expect(JSON.stringify(await site.call('/v1/usage?by=user'))).toContain('brief');
  });

  test('is made once for an idempotency key', async () => {
    site.model.script(['Once.']);
    const options = { headers: { 'idempotency-key': 'once' } };
    expect(await create({}, options)).toEqual(await create({}, options));
  });

  test('holds large text and arguments whole', async () => {
    const large = 'é"\n'.repeat(20_000);
    site.model.script([large, weather(large)], ['Cold.']);
    const first = await api()
      .stream(ask({ tools, instructions: large }))
      .finalResponse();
    const [{ call_id, arguments: written }] = callsOf(first);
    expect([first.output_text, first.instructions, JSON.parse(written).city]).toEqual([
      large,
      large,
      large,
    ]);
    const input = [{ type: 'function_call_output', call_id, output: large }];
    const { id } = await create({ input, previous_response_id: first.id });
    expect(said('assistant')).toEqual([large]);
    expect((await api().inputItems.list(id, { limit: 3 })).data).toMatchObject([
      { output: large },
      { arguments: written },
      { content: [{ text: large }] },
    ]);
  });

  const user = (part) => [{ role: 'user', content: [part] }];
  test.each([
    ['input', { input: 7 }],
    ['input', { input: ' ' }],
    ['input', { input: [{ type: 'function_call', call_id: 'c', name: 'f', arguments: '{}' }] }],
    ['input[0]', { input: [{ role: 'tool', content: 'x' }] }],
    ['input[0]', { input: [{ type: 'computer_call', id: 'cu_1' }] }],
    ['input[0]', { input: user({ type: 'input_image', image_url: '/a.png' }) }],
    ['input[0]', { input: user({ type: 'input_file', file_id: 'file_1' }) }],
    ['input[0].id', { input: [{ type: 'item_reference', id: 'msg_1' }] }],
    ['input[0].call_id', { input: [{ type: 'function_call_output', call_id: 'c', output: '' }] }],
    ['previous_response_id', { previous_response_id: 'resp_1' }],
    ['tools[0].type', { tools: [{ type: 'web_search' }] }],
    ['tools[0].defer_loading', { tools: [{ ...tools[0], defer_loading: true }] }],
    ['tool_choice', { tools, tool_choice: { type: 'function', name: 'other' } }],
    ['tool_choice', { tools, tool_choice: { type: 'web_search' } }],
    ['text.format', { text: { format: { type: 'json_schema', name: 'x' } } }],
    ['text.verbosity', { text: { verbosity: 'low' } }],
    ['reasoning.effort', { reasoning: { effort: 'much' } }],
    ['reasoning.summary', { reasoning: { summary: 'concise' } }],
    ['include', { include: ['message.output_text.logprobs'] }],
    ['metadata', { metadata: { a: 'b'.repeat(513) } }],
    ['store', { store: false, background: true }],
    ['stream_options.include_obfuscation', { stream_options: { include_obfuscation: true } }],
    ['truncation', { truncation: 'middle' }],
    ['top_p', { top_p: 0.5 }],
    ['conversation', { conversation: 'conv_1' }],
    ['prompt', { prompt: { id: 'pmpt_1' } }],
    ['max_tool_calls', { max_tool_calls: 1 }],
  ])('is refused for its %s', async (param, more) => {
    const refusal = { status: 400, type: 'invalid_request_error', param };
    await expect(create(more)).rejects.toMatchObject(refusal);
  });

  test('is not refused for what asks for nothing', async () => {
    site.model.script(['Fine.']);
    const unset = { instructions: null, previous_response_id: null, reasoning: {}, tools: [] };
    const usual = { top_p: 1, truncation: 'disabled', tool_choice: 'auto', service_tier: 'auto' };
    const text = { format: { type: 'text' }, verbosity: 'medium' };
    expect((await create({ ...unset, ...usual, text, include: [] })).output_text).toBe('Fine.');
  });

  test("that is not there is refused in OpenAI's shape", async () => {
    const missing = { status: 404, code: 'response_not_found', type: 'invalid_request_error' };
    for (const id of ['nothing', `resp_${'0'.repeat(32)}`]) {
      for (const route of ['retrieve', 'cancel', 'delete']) {
        await expect(api()[route](id)).rejects.toMatchObject(missing);
      }
      await expect(api().inputItems.list(id)).rejects.toMatchObject(missing);
    }
    await expect(create({ model: 'nobody' })).rejects.toMatchObject({ code: 'model_not_found' });
    await expect(api('wrong').create(ask())).rejects.toMatchObject({ code: 'invalid_api_key' });
  });
});
