import { existsSync } from 'node:fs';

import { gate } from '@runstream/testkit';
import OpenAI from 'openai';
import { describe, expect, test } from 'vitest';

import { noServer, PIXEL, READ, REFUSED, until, useSite, WEATHER, write } from './support.js';

describe.skipIf(noServer)('openai', () => {
  const site = useSite();
  const client = (apiKey = site.server.apiKey) =>
    new OpenAI({ baseURL: `${site.server.url}/v1`, apiKey });
  const ask = (more) => ({
    model: 'default',
    messages: [{ role: 'user', content: 'Hi' }],
    ...more,
  });
  const create = (more, options) => client().chat.completions.create(ask(more), options);
  const tools = [{ type: 'function', function: WEATHER }];

  async function read(more) {
    const chunks = [];
    let error;
    try {
      for await (const chunk of await create({ stream: true, ...more })) chunks.push(chunk);
    } catch (thrown) {
      error = thrown;
    }
    const choices = chunks.flatMap((chunk) => chunk.choices);
    const text = choices.map(({ delta }) => delta.content ?? '').join('');
    const finishes = choices.flatMap((choice) => choice.finish_reason ?? []);
    return { chunks, choices, text, finishes, error };
  }

  test('agents are models', async () => {
    const { data } = await client().models.list();
    expect(data.map(({ id }) => id)).toEqual(['default', 'helper']);
    expect((await client().models.retrieve('helper')).object).toBe('model');
  });

  test('history and images reach the model', async () => {
    site.model.script(['A ', 'pixel.']);
    const image = { type: 'image_url', image_url: { url: PIXEL } };
    const messages = [
      { role: 'developer', content: 'Be brief.' },
      { role: 'user', content: 'Hi' },
      { role: 'assistant', content: 'Hello.' },
      { role: 'user', content: [{ type: 'text', text: 'And this?' }, image] },
    ];
    const { choices, usage } = await create({ messages, temperature: 0 });
    expect(choices).toMatchObject([{ message: { content: 'A pixel.' }, finish_reason: 'stop' }]);
    expect(usage).toMatchObject({ prompt_tokens: 10, completion_tokens: 2, total_tokens: 12 });
    expect(site.seen()).toMatchObject([{ content: 'Be brief.' }, ...messages.slice(1)]);
  });

  test("a stream has one id, one role, and nothing of the agent's own tools", async () => {
    site.model.script([{ reasoning: 'Hm.' }, 'Looking.', READ], ['It is ', '4711.']);
    const got = await read({ stream_options: { include_usage: true } });
    expect(got).toMatchObject({ text: 'Looking.\n\nIt is 4711.', finishes: ['stop'] });
    expect(new Set(got.chunks.map(({ id }) => id)).size).toBe(1);
    const fields = got.choices.flatMap(({ delta }) => Object.keys(delta));
    expect(fields.filter((name) => name !== 'content')).toEqual(['role']);
    expect(got.chunks.at(-1)).toMatchObject({ choices: [], usage: { prompt_tokens: 20 } });
  });

  test.each([false, true])("the caller's tools come back (stream: %s)", async (stream) => {
    site.model.script([READ, { call: 'weather', args: { city: 'Oslo' } }], ['Cold.']);
    const run = ({ city }) => `Snow in ${city}`;
    const runnable = {
      type: 'function',
      function: { ...WEATHER, function: run, parse: JSON.parse },
    };
    const runner = client().chat.completions.runTools(ask({ stream, tools: [runnable] }));
    expect(await runner.finalContent()).toBe('Cold.');
    expect(runner.messages[1].tool_calls).toMatchObject([{ function: { name: 'weather' } }]);
    expect(runner.messages[1].tool_calls[0].id.length).toBeLessThanOrEqual(40);
    expect(site.seen().filter(({ role }) => role === 'tool')).toMatchObject([
      { content: expect.stringContaining('4711') },
      { content: 'Snow in Oslo' },
    ]);
    await until(async () => (await site.call('/v1/runs?status=paused')).data.length === 0);
  });

  test('calls that another service made are history too', async () => {
    site.model.script(['Cold.']);
    const call = { id: 'call_1', type: 'function', function: { name: 'weather', arguments: '{}' } };
    const messages = [
      { role: 'user', content: 'Hi' },
      { role: 'assistant', content: null, tool_calls: [call] },
      { role: 'tool', tool_call_id: 'call_1', content: 'Snow' },
    ];
    await create({ messages, tools });
    expect(site.seen().at(-1)).toMatchObject({ role: 'tool', content: 'Snow' });
  });

  test('ask means deny', async () => {
    site.model.script([write('denied.txt')], ['I may not.']);
    expect(await read()).toMatchObject({ text: 'I may not.', finishes: ['stop'] });
    expect(site.seen().at(-1).content).toContain('nobody to ask');
    expect(existsSync(`${site.server.folder}/denied.txt`)).toBe(false);
  });

  test('a failure is an error, which the client does not repeat', async () => {
    site.model.respond = () => [REFUSED];
    const before = site.model.requests.length;
    await expect(create()).rejects.toMatchObject({ status: 502, code: 'auth' });
    expect(site.model.requests.length).toBe(before + 1);
    expect(await read()).toMatchObject({ finishes: [], error: { type: 'server_error' } });
  });

  test('a step is tried again only until its text has been sent', async () => {
    site.model.script([{ reasoning: 'Hm.' }, { cut: true }], ['Right.']);
    expect(await read()).toMatchObject({ text: 'Right.', finishes: ['stop'] });
    site.model.script(['Wrong', { cut: true }], ['Right.']);
    expect((await create()).choices[0].message.content).toBe('Right.');
    site.model.script(['Wrong', { cut: true }], [gate()]);
    expect(await read()).toMatchObject({ text: 'Wrong', finishes: [], error: expect.any(Error) });
    await site.reaches('cancelled');
  });

  test.each([false, true])('a disconnect cancels (stream: %s)', async (stream) => {
    site.model.script(['Slow', gate()]);
    const [leaving, before] = [new AbortController(), site.model.requests.length];
    const request = create({ stream }, { signal: leaving.signal }).catch(() => undefined);
    await until(() => site.model.requests.length > before);
    leaving.abort();
    await request;
    await site.reaches('cancelled');
    expect(await site.model.requests.at(-1).closed).toBe(false);
  });

  test("refusals have OpenAI's shape", async () => {
    const remote = [{ type: 'image_url', image_url: { url: `${site.model.url}/a.png` } }];
    for (const [request, status, code] of [
      [() => client('wrong').models.list(), 401, 'invalid_api_key'],
      [() => create({ model: 'nobody' }), 404, 'model_not_found'],
      [() => create({ n: 2 }), 400, 'invalid_request'],
      [() => create({ messages: [] }), 400, 'invalid_request'],
      [() => create({ messages: [{ role: 'user', content: remote }] }), 400, 'invalid_request'],
      [() => create({ messages: [{ role: 'tool', content: 'x' }] }), 400, 'invalid_request'],
    ]) {
      const shape = { status, code, type: 'invalid_request_error' };
      await expect(request()).rejects.toMatchObject(shape);
    }
  });
});
