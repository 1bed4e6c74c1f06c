import { readFile } from 'node:fs/promises';
import { join } from 'node:path';

import { findRunstream, gate, lastText } from '@runstream/testkit';
import { describe, expect, test, vi } from 'vitest';

import { emptyTranscript, reduceTranscript, RunstreamError } from '../src/index.js';
import { next, record, serving, words, write } from './support.js';

describe.skipIf(!findRunstream())('a stream', () => {
  const site = serving();
  const start = (options) => site.client().agents.stream('default', { task: 'Go', ...options });
  const text = (deltas) => deltas.map(({ delta }) => delta).join('');

  test('fires nothing before connect, then everything, and completes once', async () => {
    const read = { call: 'read_file', args: { path: 'note.txt' } };
    site.model.script([{ reasoning: 'Hm' }, read], ['Buy ', 'milk.']);
    const stream = await start();
    const names = ['event', 'textDelta', 'reasoningDelta', 'toolCall', 'toolResult'];
    const heard = record(stream, ...names, 'complete', 'error', 'connectionChange');
    await site.client().agents.streamExecution(stream.executionId).wait();
    expect(Object.values(heard).flat()).toEqual([]);

    await stream.connect();
    expect(heard.connectionChange).toEqual([{ connected: true, transport: 'sse' }]);
    const execution = await stream.wait();
    expect(execution).toMatchObject({ status: 'completed', output: 'Buy milk.' });
    expect(await stream.wait()).toBe(execution);
    expect(heard).toMatchObject({
      event: await site.server.events(stream.executionId),
      reasoningDelta: [{ delta: 'Hm' }],
      toolCall: [{ toolName: 'read_file', args: read.args }],
      toolResult: [
        {
          toolName: 'read_file',
          result: expect.stringContaining('Milk'),
          durationMs: expect.any(Number),
          isError: false,
        },
      ],
      complete: [{ execution }],
      error: [],
    });
    expect(text(heard.textDelta)).toBe('Buy milk.');
    expect(reduceTranscript(emptyTranscript, heard.event).summary).toEqual(execution.summary);
  });

  test('tells of a discarded step, and of failed and denied calls', async () => {
    site.model.script(['Half', { cut: true }], [{ call: 'nope' }, write('denied.txt')], ['Oh.']);
    const stream = await start();
    const heard = record(stream, 'stepDiscarded', 'toolCall', 'toolResult', 'toolFailed');
    stream.on('paused', ({ data }) => stream.deny(data.callId, { reason: 'Not that.' }));
    await stream.wait();
    expect(heard).toMatchObject({
      stepDiscarded: [{ error: { message: expect.any(String) }, retryInMs: expect.any(Number) }],
      toolCall: [],
      toolFailed: [{ kind: 'unknown_tool' }],
      toolResult: [
        { toolName: 'nope', isError: true },
        { toolName: 'write_file', isError: true, result: 'Not that.', durationMs: 0 },
      ],
    });
  });

  test("pauses once for each request, a sub-agent's too, and keeps its text apart", async () => {
    const asks = [
      { call: 'helper', args: { task: 'Write' } },
      { call: 'ask_user', args: { question: 'Who?' } },
    ];
    site.model.script(asks, [write('sub.txt', 'theirs')], ['Written.'], ['Done.']);
    const stream = await start();
    const heard = record(stream, 'paused', 'textDelta', 'delegationStarted', 'delegationCompleted');
    const ended = stream.wait();
    await next(stream, 'runPaused');
    expect(heard.paused).toMatchObject([
      { reason: 'approval', data: { toolName: 'write_file', args: { path: 'sub.txt' } } },
    ]);
    const { callId } = heard.paused[0].data;

    await stream.approve(callId, { args: { path: 'sub.txt', content: 'mine' } });
    expect(await stream.deny(callId)).toBe(false);
    await next(stream, 'runPaused');
    expect(heard.paused[1]).toMatchObject({
      reason: 'question',
      data: { toolName: 'ask_user', args: { question: 'Who?' } },
    });
    await stream.answer(heard.paused[1].data.callId, 'Me');
    await ended;
    expect(heard.paused).toHaveLength(2);
    expect(text(heard.textDelta)).toBe('Done.');
    const [{ delegationId, agentName }] = heard.delegationStarted;
    expect(agentName).toBe('helper');
    expect(heard.delegationCompleted).toMatchObject([{ delegationId, result: 'Written.' }]);
    expect(await readFile(join(site.server.folder, 'sub.txt'), 'utf8')).toBe('mine');
    expect(lastText(site.model.requests.at(-1), 'tool')).toBe('Me');
  });

  test("runs a client's tool, for a reader that began after the request", async () => {
    site.model.script([{ call: 'locate' }], ['Lost.']);
    const tool = { name: 'locate', description: 'Where?', parameters: { type: 'object' } };
    const first = await start({ options: { client_tools: [tool] } });
    for await (const event of first) if (event.type === 'input_requested') break;

    const later = site.client().agents.streamExecution(first.executionId, { after: first.lastSeq });
    const heard = record(later, 'paused', 'toolResult');
    later.on('paused', ({ data }) => later.answer(data.callId, 'No signal', { isError: true }));
    await later.wait();
    expect(heard).toMatchObject({
      paused: [{ reason: 'client_tool' }],
      toolResult: [{ isError: true, result: 'No signal' }],
    });
  });

  test('gives a failed run to `error` and to `wait`, and not to `complete`', async () => {
    site.model.script([{ status: 401, message: 'Bad key.' }]);
    const stream = await start();
    const heard = record(stream, 'complete', 'error');
    const error = await stream.wait().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(RunstreamError);
    expect(error.message).toContain('Bad key.');
    expect(error.execution).toMatchObject({ status: 'failed', error: { code: error.code } });
    expect(heard).toEqual({ complete: [], error: [{ error }] });
  });

  test('gives a refusal to `connect`, `wait`, `error` and a loop', async () => {
    const stream = site.client().agents.streamExecution('run_missing');
    const heard = record(stream, 'error');
    const refusal = { code: 'run_not_found', status: 404 };
    await expect(stream.connect()).rejects.toMatchObject(refusal);
    await expect(stream.wait()).rejects.toMatchObject(refusal);
    await expect(stream[Symbol.asyncIterator]().next()).rejects.toMatchObject(refusal);
    expect(heard.error).toHaveLength(1);
  });

  test('completes when cancelled, and the model is hung up on', async () => {
    site.model.script(['So far', gate()]);
    const stream = await start();
    const heard = record(stream, 'complete', 'error');
    stream.once('textDelta', () => stream.cancel());
    const execution = await stream.wait();
    expect(execution).toMatchObject({ status: 'cancelled', output: 'So far' });
    expect(heard).toEqual({ complete: [{ execution }], error: [] });
    expect(await site.model.requests.at(-1).closed).toBe(false);
  });

  test('steers', async () => {
    const held = gate();
    site.model.script(['Long', held], ['Short.']);
    const stream = await start();
    const heard = record(stream, 'userMessage');
    stream.once('textDelta', () => stream.steer('Be brief.').then(held.open));
    expect((await stream.wait()).output).toBe('Short.');
    expect(heard.userMessage).toMatchObject([{ source: 'user' }]);
  });

  test.each(['signal', 'close'])('only detaches on %s', async (way) => {
    const held = gate();
    site.model.script([...words(20), held, 'End.']);
    const controller = new AbortController();
    const stream = await start({ signal: controller.signal });
    const heard = record(stream, 'textDelta', 'complete', 'error');
    stream.on('textDelta', () => (way === 'signal' ? controller.abort() : stream.close()));
    const reason = way === 'signal' ? { name: 'AbortError' } : { code: 'detached' };
    await expect(stream.wait()).rejects.toMatchObject(reason);

    held.open();
    const execution = await site.client().agents.streamExecution(stream.executionId).wait();
    expect(execution.output).toMatch(/End\.$/);
    expect(heard).toMatchObject({ textDelta: [{}], complete: [], error: [] });
  });

  test('loops from where the last loop stopped, beside listeners that are far ahead', async () => {
    site.model.script([write('loop.txt')], words(5));
    const stream = await start();
    const heard = record(stream, 'event', 'complete');
    const looped = [];
    for await (const event of stream) if (looped.push(event) && event.type === 'run_paused') break;
    await stream.approve(looped.at(-1).pending[0].call_id);
    await stream.wait();
    for await (const event of stream) looped.push(event);

    const log = await site.server.events(stream.executionId);
    expect(looped).toEqual(log);
    expect(heard).toMatchObject({ event: log, complete: [{}] });
  });

  test('leaves out replaced deltas on request, and ends at once past the end', async () => {
    site.model.script(words(5));
    const { id, last_seq } = await (await start()).wait();
    const read = async (options) => {
      const stream = site.client().agents.streamExecution(id, options);
      const heard = record(stream, 'event');
      expect((await stream.wait()).status).toBe('completed');
      return heard.event;
    };
    const lasting = (await site.server.events(id)).filter(({ type }) => type !== 'text_delta');
    expect(await read({ deltas: false })).toEqual(lasting);
    expect(await read({ after: last_seq })).toEqual([]);
  });

  test('reports a listener that throws, and goes on', async () => {
    site.model.script(['Hi.']);
    const stream = await start();
    const reports = [];
    stream.on('textDelta', () => {
      vi.spyOn(globalThis, 'queueMicrotask').mockImplementationOnce((task) => reports.push(task));
      throw new Error('Mine.');
    });
    const removed = vi.fn();
    const heard = record(stream.on('event', removed).off('event', removed), 'textDelta');
    await stream.wait();
    expect(reports[0]).toThrow('Mine.');
    expect(heard.textDelta).toHaveLength(1);
    expect(removed).not.toHaveBeenCalled();
  });

  test('a listener that decides calls does no harm in a replay', async () => {
    site.model.script([write('replay.txt')], ['Done.']);
    const { agents } = site.client();
    const { executionId } = await agents.execute('default', { task: 'Go' });
    const decisions = [];
    for (const stream of [0, 1].map(() => agents.streamExecution(executionId))) {
      stream.on('paused', ({ data }) => decisions.push(stream.deny(data.callId)));
      await stream.wait();
    }
    expect(await Promise.all(decisions)).toEqual([true, false]);
  });

  test('half of a surrogate pair is sent as U+FFFD', async () => {
    site.model.script(['Done.']);
    const task = '😀 \\ud83d \\\ud83d \ude00';
    const context = { ['\ud83d']: 1 };
    await (await site.client().agents.stream('default', { task, context })).wait();
    expect(site.model.requests.at(-1).messages.at(-1).content).toBe('😀 \\ud83d \\\ufffd \ufffd');
  });
});
