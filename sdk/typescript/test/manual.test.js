import { findRunstream, runSample, samplesOf, startShell } from '@runstream/testkit';
import { describe, expect, onTestFinished, test } from 'vitest';

import * as sdk from '../src/index.js';
import { serving, write } from './support.js';

const [streaming, deciding, branching, following, withToken, reducing, ...inBrowser] =
  samplesOf('typescript.md');

test('the tests in a browser run the other samples of the manual', () => {
  expect(inBrowser).toEqual([
    expect.stringContaining('function Chat('),
    expect.stringContaining('function Chats('),
    expect.stringContaining('function Attach('),
    expect.stringContaining('function AiChat'),
  ]);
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

  test('edits, regenerates, switches and forks', async () => {
    site.model.script(['Fjord.'], ['Bryggen.'], ['Fløyen.']);
    const client = site.client();
    const [fork, again] = await run(branching, { client }, '[fork, again]');
    expect((await client.executions.get(again.executionId)).output).toBe('Fløyen.');
    expect(fork.title).toBe('Norway');
    const { data } = await client.sessions.messages(fork.id);
    expect(data.map(({ parts }) => parts[0].text)).toEqual(['Plan a day in Oslo.', 'Fjord.']);
  });

  test('follows a session until it is deleted', async () => {
    site.model.script(['Hi.']);
    const client = site.client();
    const { id } = await client.sessions.create({ agent: 'default' });
    const lines = [];
    const loop = run(following, { client, id, console: { log: (it) => lines.push(it) } }, 'true');
    await expect.poll(() => lines).toEqual(['0 waiting']);
    await client.sessions.send(id, { message: 'Hello' });
    await expect.poll(() => lines).toContain('Hi.');
    await client.sessions.delete(id);
    expect(await loop).toBe(true);
  });

  test('of sessions over HTTP does what its page says', async () => {
    site.model.respond = () => ['Yes.'];
    const shell = startShell({
      cwd: site.server.folder,
      env: { RUNSTREAM_API_KEY: site.server.apiKey },
    });
    onTestFinished(shell.close);
    const blocks = samplesOf('sessions.md', 'sh');
    const deleting = blocks.pop();
    const printed = [];
    for (const block of blocks) {
      printed.push(await shell.run(block.replace('http://127.0.0.1:7373', site.server.url)));
    }
    expect(printed.join()).not.toContain('"error":{');
    expect(printed.at(-2)).toContain('"type":"turn_started"');
    expect(printed.at(-1)).toMatch(/^A day in Oslo\n\{/);

    const names = await shell.run('echo $FIRST $SECOND $EDITED $AGAIN $FORK');
    const [first, second, edited, again, fork] = names.trim().split(' ');
    const { sessions, executions } = site.client();
    const { data } = await executions.list({ sessionId: 'trip' });
    expect(data.map(({ id, parent }) => [id, parent])).toEqual([
      [again, first],
      [edited, first],
      [second, first],
      [first, null],
    ]);
    expect((await sessions.get('trip')).head).toBe(second);
    await shell.run(deleting);
    await expect(sessions.get('trip')).rejects.toMatchObject({ code: 'session_not_found' });
    expect((await sessions.messages(fork)).data).toHaveLength(2);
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
