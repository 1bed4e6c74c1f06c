// The frames themselves, with no client in between.

import { gate } from '@runstream/testkit';
import { describe, expect, test } from 'vitest';

import { noServer, READ, until, useSite } from './support.js';

const FORMATS = [
  {
    path: '/v1/chat/completions',
    body: () => ({ model: 'default', stream: true, messages: [{ role: 'user', content: 'Go' }] }),
    name: ({ choices, error }) =>
      error ? 'error' : (choices[0].finish_reason ?? Object.keys(choices[0].delta)[0]),
    retried: 'role content error [DONE]',
    interrupted: 'error [DONE]',
  },
  {
    path: '/v1/agents/default/chat',
    body: (id) => ({ id, message: { role: 'user', parts: [{ type: 'text', text: 'Go' }] } }),
    name: ({ type }) => type,
    retried: `start start-step text-start text-delta text-end reset-step data-runstream
      tool-input-start tool-input-delta tool-input-delta tool-input-available tool-output-available
      finish-step start-step text-start text-delta text-end finish-step message-metadata finish
      [DONE]`,
    interrupted: 'error finish [DONE]',
  },
  {
    path: '/v1/agents/default/ag-ui',
    body: (id) => ({ threadId: id, runId: 'r', messages: [{ role: 'user', content: 'Go' }] }),
    name: ({ type }) => type,
    retried: `RUN_STARTED STEP_STARTED TEXT_MESSAGE_START TEXT_MESSAGE_CONTENT TEXT_MESSAGE_END
      MESSAGES_SNAPSHOT CUSTOM STEP_FINISHED TOOL_CALL_START TOOL_CALL_ARGS TOOL_CALL_END
      TOOL_CALL_RESULT STEP_STARTED TEXT_MESSAGE_START TEXT_MESSAGE_CONTENT TEXT_MESSAGE_END
      STEP_FINISHED RUN_FINISHED`,
    interrupted: 'RUN_ERROR',
  },
];

describe.skipIf(noServer).each(FORMATS)('$path', ({ path, body, name, retried, interrupted }) => {
  const site = useSite();
  const post = (id, headers) =>
    fetch(site.server.url + path, {
      method: 'POST',
      headers: { ...site.headers, 'content-type': 'application/json', ...headers },
      body: JSON.stringify(body(id)),
    });

  async function names(response) {
    const lines = (await response.text()).match(/(?<=^data: ).*/gm);
    return lines.map((line) => (line === '[DONE]' ? line : name(JSON.parse(line)))).join(' ');
  }

  test('a retried step, a tool and an answer', async () => {
    site.model.script(['Wrong', { cut: true }], [READ], ['Right.']);
    const response = await post('retried');
    expect(response.headers.get('x-accel-buffering')).toBe('no');
    expect(response.headers.get('cache-control')).toContain('no-transform');
    expect(await names(response)).toBe(retried.replace(/\s+/g, ' '));
    await until(async () => (await site.call('/v1/runs')).data[0].ended_at);
  });

  test('a wrong key and another origin are refused', async () => {
    expect((await post('refused', { authorization: 'Bearer wrong' })).status).toBe(401);
    expect((await post('refused', { origin: 'https://elsewhere.example' })).status).toBe(403);
  });

  test('a shutdown in mid-answer is an error, not an ending', async () => {
    site.model.script(['Slow', gate()]);
    const reading = names(await post('interrupted'));
    await site.reaches('running');
    await site.server.stop('SIGTERM');
    expect((await reading).slice(-interrupted.length)).toBe(interrupted);
  });
});
