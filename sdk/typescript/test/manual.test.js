import { findRunstream, runSample, samplesOf } from '@runstream/testkit';
import { describe, expect, test } from 'vitest';

import * as sdk from '../src/index.js';
import { serving, write } from './support.js';

const [streaming, deciding, withToken, reducing, ...inBrowser] = samplesOf('typescript.md');

test('browser.test.js runs the one other sample of the manual', () => {
  expect(inBrowser).toEqual([expect.stringContaining('function Chat')]);
});

describe.skipIf(!findRunstream())("the manual's sample", () => {
  const site = serving();
  const modules = { '@runstream/sdk': sdk };
  const run = (code, scope, result) =>
    runSample(code, { scope, result, modules, server: site.server.url });
  const start = () => site.client().agents.stream('default', { task: 'Go' });

  test('streams, takes back a discarded step, and marks a cut answer', async () => {
    site.model.script(['Half', { status: 500, message: 'Oops.' }], ['Most', { finish: 'length' }]);
    let shown = '';
    const print = (text) => (shown += text);
    const process = { env: { RUNSTREAM_API_KEY: site.server.apiKey }, stdout: { write: print } };
    const execution = await run(streaming, { process, console: { log: print } }, 'execution');
    expect(shown).toBe('Half\n[discarded]Most\n[cut off at the output limit]');
    expect(execution.output).toBe('Most');
  });

  test('answers and denies', async () => {
    site.model.script([{ call: 'ask_user', args: { question: 'Where?' } }, write('a')], ['Fine.']);
    await run(deciding, { stream: await start() }, 'stream.wait()');
    const results = site.model.requests.at(-1).messages.slice(-2);
    expect(results.map(({ content }) => content)).toEqual([
      'Paris',
      expect.stringContaining('Not today.'),
    ]);
  });

  test('gets its token from a backend', async () => {
    const { id } = await site.client().sessions.create({ agent: 'default' });
    const { token } = await site.client().tokens.create({ sessionId: id });
    const scope = { Runstream: sdk.Runstream, fetch: async () => new Response(token) };
    const client = await run(withToken, scope, 'client');
    expect((await client.sessions.get(id)).id).toBe(id);
  });

  test('folds a transcript', async () => {
    site.model.script(['All ', 'done.']);
    const transcript = await run(reducing, { stream: await start() }, 'transcript');
    expect(transcript).toMatchObject({ status: 'completed', output: 'All done.' });
  });
});
