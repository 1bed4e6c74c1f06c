// What holds over both transports and in both versions of the protocol.

import { existsSync } from 'node:fs';

import { gate, lastText } from '@runstream/testkit';
import { describe, expect, test } from 'vitest';

import { accept, AGENTS, connect, NEW, OLD, overHttp, overStdio, resultsIn } from './mcp-client.js';
import { noServer, PIXEL, READ, REFUSED, until, useSite, write } from './support.js';

const QUESTION = { call: 'ask_user', args: { question: 'Which city?' } };

describe.skipIf(noServer).each([
  ['stdio', OLD, overStdio],
  ['stdio', NEW, overStdio],
  ['HTTP', OLD, overHttp],
  ['HTTP', NEW, overHttp],
])('the official MCP client over %s in %s', (_, version, over) => {
  const site = useSite(AGENTS);
  const open = (elicit) => connect(over(site.server), version, elicit);
  const exists = (name) => existsSync(`${site.server.folder}/${name}`);

  test('runs an agent, hears of its progress and continues the conversation', async () => {
    const { client, call, faults } = await open();
    const { tools } = await client.listTools();
    expect(tools.map(({ name }) => name).sort()).toEqual(['default', 'helper', 'lister', 'triage']);

    const [heard, rest, long] = [[], gate(), 'é'.repeat(40_000)];
    const onprogress = (news) => heard.push(news) && news.message === 'Writing' && rest.open();
    site.model.script([READ], ['It is ', rest, '4711.'], [long], ['Hello.']);
    const first = await call('What is the code?', { onprogress });
    expect(first).toMatchObject({ text: 'It is 4711.', isError: false });
    expect(first.content[1].text).toContain(first.session_id);
    expect(heard.every((it, at) => at === 0 || it.progress > heard[at - 1].progress)).toBe(true);

    expect((await call({ message: 'More', session_id: first.session_id })).text).toBe(long);
    expect(JSON.stringify(site.seen())).toContain('It is 4711.');
    await call({ message: 'Anew', session_id: null, files: null });
    expect(JSON.stringify(site.seen())).not.toContain('4711');
    expect(faults).toEqual([]);
  });

  test('gives structured output, and passes files on', async () => {
    const { client, call } = await open();
    const { tools } = await client.listTools();
    expect(tools.find(({ name }) => name === 'triage')).toMatchObject({
      description: 'Sorts a ticket.',
      outputSchema: { required: ['team'] },
    });
    site.model.script(['{}'], ['{"team": "billing"}'], ['[1]']);
    const utf16 = Buffer.from('\ufeffIn Tromsø', 'utf16le').toString('base64');
    const files = [
      { name: 'ticket.txt', text: 'Charged twice' },
      { name: 'where.txt', data: utf16 },
      { name: 'shot.png', data: PIXEL.split(',')[1] },
    ];
    const sorted = await call({ message: 'Sort it.', files }, { name: 'triage' });
    expect(sorted.structuredContent).toEqual({ team: 'billing' });
    expect(JSON.stringify(site.seen())).toMatch(/Charged twice.*In Tromsø.*image\/png/);
    const listed = await call('List.', { name: 'lister' });
    expect([listed.text, listed.structuredContent]).toEqual([
      '[1]',
      version === NEW ? [1] : undefined,
    ]);
  });

  test('gets the images that the model made', async () => {
    const data = PIXEL.split(',')[1];
    site.model.script(['Here.', { image: data }]);
    const { content } = await (await open()).call('Draw.');
    expect(content[1]).toEqual({ type: 'image', data, mimeType: 'image/png' });
  });

  test('is told of failures and wrong arguments in tool errors', async () => {
    const { call } = await open();
    site.model.script([REFUSED], ['Half', { finish: 'length' }]);
    const failed = await call('Go');
    expect(failed).toMatchObject({ isError: true, text: expect.stringMatching(/failed.*auth/) });
    const cut = await call({ message: 'Again', session_id: failed.session_id });
    expect([cut.isError, cut.content[1].text]).toEqual([true, 'Half']);
    for (const [args, cause, name] of [
      [{}, '`message` is blank'],
      [{ message: 1 }, '`message` is not valid'],
      [{ prompt: 'Go' }, 'unknown field `prompt`'],
      [{ message: 'Go', session_id: 'made-up' }, 'no session `made-up`'],
      [{ message: 'Go', session_id: cut.session_id }, 'is with `default`', 'helper'],
      [{ message: 'Go', files: [{ name: 'note.txt' }] }, 'needs its content'],
      [{ message: 'Go', files: [{ name: 'a', data: '%' }] }, 'not base64'],
    ]) {
      const text = expect.stringContaining(cause);
      expect(await call(args, { name })).toMatchObject({ isError: true, text });
    }
    await expect(call('Go', { name: 'nobody' })).rejects.toThrow(/no tool named `nobody`/);
  });

  test('cancels a run, and the conversation goes on', async () => {
    const { call } = await open();
    site.model.script([QUESTION], ['Thinking', gate()], ['Back.'], ['New', gate()]);
    const { session_id } = await call('Plan a trip.');
    async function cancel(args) {
      const stop = new AbortController();
      const calling = call(args, { signal: stop.signal });
      await until(() => JSON.stringify(site.seen()).includes(args.message));
      expect((await call({ message: 'Also', session_id })).text).toContain('still working');
      stop.abort();
      await expect(calling).rejects.toThrow();
      expect(await site.model.requests.at(-1).closed).toBe(false);
    }
    await cancel({ message: 'Bergen', session_id });
    expect((await call({ message: '', session_id })).text).toBe('The run was cancelled.');
    expect((await call({ message: 'Go on', session_id })).text).toBe('Back.');
    await cancel({ message: 'Write a novel', session_id });
  });

  test('asks its user, and only a yes approves', async () => {
    const answers = {
      'yes.txt': accept({ approve: true }),
      'no.txt': accept({ approve: false }),
      'empty.txt': accept({}),
      'declined.txt': { action: 'decline' },
      'dis\u202emissed.txt': { action: 'cancel' },
    };
    const { call, asked } = await open(({ message }) => {
      if (message === 'Which city?') return accept({ answer: 'Oslo' });
      return answers[message.match(/"path": "(.*)"/)[1].replace('\\u{202e}', '\u202e')];
    });
    const help = { call: 'helper', args: { task: 'Write.' } };
    const [yes, ...others] = Object.keys(answers).map(write);
    site.model.script([QUESTION, ...others], [help], [yes], ['Written.'], ['Done.']);
    expect((await call('Go')).text).toBe('Done.');
    expect(asked).toHaveLength(6);
    expect(JSON.stringify(asked)).not.toContain('\u202e');
    expect(Object.keys(answers).filter(exists)).toEqual(['yes.txt']);
    expect(resultsIn(site.model)[0]).toBe('Oslo');
  });

  test('that cannot ask its user answers questions by message, and approves nothing', async () => {
    const { call } = await open();
    site.model.script([QUESTION], [write('unasked.txt')], ['Not written.']);
    const { text, isError, session_id } = await call('Go');
    expect([text, isError]).toEqual(['The agent has a question: Which city?', false]);
    let result = await call({ message: 'Oslo', session_id });
    if (over === overHttp) {
      expect(result).toMatchObject({ isError: true, text: expect.stringContaining('unasked.txt') });
      result = await call({ message: 'I approve.', session_id });
      expect(lastText(site.model.requests.at(-1))).toContain('I approve.');
    }
    expect([result.text, resultsIn(site.model)[0]]).toEqual(['Not written.', 'Oslo']);
    expect(exists('unasked.txt')).toBe(false);
  });
});
