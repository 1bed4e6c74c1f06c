import { gate } from '@runstream/testkit';
import { describe, expect, test } from 'vitest';

import { read, responsesOf, runOf, textOf, tools, weather } from './responses.js';
import { noServer, READ, until, useSite, write } from './support.js';

const DELTA = 'response.output_text.delta';

describe.skipIf(noServer)('a response in the background', () => {
  const site = useSite();
  const { api, create } = responsesOf(site);
  const streamed = (more) => create({ background: true, stream: true, ...more });
  const resume = ({ id }, starting_after, key) =>
    api(key).retrieve(id, { stream: true, starting_after });
  const status = async (response) => (await site.call(`/v1/runs/${runOf(response)}`)).status;

  test('has the same events from any number, for any reader, and after a restart', async () => {
    const held = gate();
    site.model.script([{ reasoning: 'Hm.' }, 'One', held, ' two', READ], [weather('Oslo')]);
    const start = await read(streamed({ tools }), DELTA);
    const { response } = start[0];
    expect(response.status).toBe('queued');
    expect(await api().retrieve(response.id)).toMatchObject({
      status: 'in_progress',
      output_text: 'One',
    });
    const rest = await resume(response, start.at(-1).sequence_number);
    held.open();
    const all = [...start, ...(await read(rest))];
    expect(all.map((event) => event.sequence_number)).toEqual([...all.keys()]);
    expect([textOf(all), all.at(-1).type]).toEqual(['One two', 'response.completed']);

    await until(async () => (await status(response)) === 'cancelled');
    await site.server.restart();
    expect(await read(resume(response))).toEqual(all);
    for (const at of all.keys())
      expect(await read(resume(response, at))).toEqual(all.slice(at + 1));
    const { token } = await site.call('/v1/tokens', { run_id: runOf(response) });
    expect(await read(resume(response, undefined, token))).toEqual(all);
    const replayed = await api()
      .stream({ response_id: response.id, starting_after: 3 })
      .finalResponse();
    expect(replayed.output).toMatchObject(all.at(-1).response.output);
  });

  test('that is cancelled keeps its text, and can be continued only then', async () => {
    site.model.script(['Slow', gate()], ['Sorry.']);
    const [{ response }] = await read(streamed(), DELTA);
    const next = () => create({ previous_response_id: response.id, input: 'Go on.' });
    await expect(next()).rejects.toMatchObject({ status: 400, param: 'previous_response_id' });
    const watching = await resume(response);
    const cancelled = await api().cancel(response.id);
    expect(cancelled).toMatchObject({ status: 'cancelled', output: [{ status: 'incomplete' }] });
    expect((await read(watching)).at(-1)).toMatchObject({
      type: 'response.incomplete',
      response: cancelled,
    });
    expect(await api().cancel(response.id)).toEqual(cancelled);
    await next();
    expect(site.seen().map(({ content }) => content)).toEqual(['Hi', 'Slow', 'Go on.']);
  });

  test('can be cancelled or deleted at once', async () => {
    site.model.respond = () => [gate()];
    const metadata = { job: '7' };
    const { id } = await create({ background: true, metadata });
    expect(await api().cancel(id)).toMatchObject({
      status: 'cancelled',
      metadata,
      background: true,
    });
    const other = await create({ background: true });
    await api().delete(other.id);
    await expect(api().retrieve(other.id)).rejects.toMatchObject({ status: 404 });
  });

  test('whose text has been streamed fails at a crash, and its run stops too', async () => {
    site.model.script(['Half', gate()], ['Again.']);
    const start = await read(streamed(), DELTA);
    const before = site.model.requests.length;
    await site.server.restart();
    const rest = await read(resume(start[0].response, start.at(-1).sequence_number));
    expect(textOf([...start, ...rest])).toBe('Half');
    expect(rest.at(-1).response).toMatchObject({
      status: 'failed',
      error: { type: 'interrupted' },
    });
    expect([await status(start[0].response), site.model.requests.length]).toEqual([
      'failed',
      before,
    ]);
  });

  test('that is only polled goes on after a crash', async () => {
    site.model.script(['Half', gate()], ['Whole.']);
    const response = await create({ background: true });
    await until(async () => (await site.server.events(runOf(response))).some((it) => it.text));
    expect(await api().retrieve(response.id)).toMatchObject({ status: 'in_progress', output: [] });
    await site.server.restart();
    const events = await read(resume(response));
    expect([textOf(events), events.at(-1).type]).toEqual(['Whole.', 'response.completed']);
  });

  test('outlasts the token that reads it', async () => {
    const held = gate();
    site.model.script(['One', held, ' two']);
    const [{ response }] = await read(streamed(), DELTA);
    const { token } = await site.call('/v1/tokens', { run_id: runOf(response), expires_in: 1 });
    await expect(read(resume(response, 0, token))).rejects.toMatchObject({ code: 'token_expired' });
    held.open();
    expect(textOf(await read(resume(response)))).toBe('One two');
  });

  test("of another route's run is in progress while a person is asked", async () => {
    site.model.script([write('asked.txt')], ['Written.']);
    const run = await site.call('/v1/agents/default/runs', { input: 'Write.' });
    const response = { id: run.id.replace('run_', 'resp_') };
    await site.reaches('paused');
    expect(await api().retrieve(response.id)).toMatchObject({ status: 'in_progress', output: [] });
    const watching = await resume(response);
    const [{ call_id }] = (await site.call(`/v1/runs/${run.id}`)).pending;
    await site.call(`/v1/runs/${run.id}/resume`, { decisions: [{ call_id, action: 'approve' }] });
    expect((await read(watching)).at(-1).response).toMatchObject({
      status: 'completed',
      output: [{ type: 'mcp_call', status: 'completed' }, { type: 'message' }],
    });
  });
});
