// Citations, generated images and a provider's own calls, as each format's official client reads them.

import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

import { listen, startServer } from '@runstream/testkit';
import { DefaultChatTransport } from 'ai';
import OpenAI from 'openai';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';

import { Client } from './ag-ui-client.js';
import { Chat, expectStored } from './chat.js';
import { connect, NEW, overHttp } from './mcp-client.js';
import { keyedSite, noServer, useSite } from './support.js';

const SKY = { url: 'https://sky.example/', title: 'Sky' };
const WORDS = '🌍 is blue.';
/** Large enough to be stored apart from its event. */
const IMAGE = 'iVBORw0KGgoA'.repeat(4000);
const IMAGE_URL = `data:image/png;base64,${IMAGE}`;
const hi = { role: 'user', content: 'Hi' };

const cut = (text, start, end) => [...text].slice(start, end).join('');
const chatOn = (site, agent) => {
  const api = `${site.server.url}/v1/agents/${agent}/chat`;
  return new Chat({ transport: new DefaultChatTransport({ api, headers: site.headers }) });
};
const openai = ({ server }) =>
  new OpenAI({ baseURL: `${server.url}/v1`, apiKey: server.apiKey, maxRetries: 0 });

/** What must hold for an agent of ours and for one that runs elsewhere. `ask` prepares its answer. */
function otherFormats(site, model, ask) {
  test.each([false, true])('Chat Completions (stream: %s)', async (stream) => {
    ask();
    const [{ completions }, body] = [openai(site).chat, { model, messages: [hi] }];
    const { choices } = await (stream
      ? completions.stream(body).finalChatCompletion()
      : completions.create(body));
    const { content, annotations, images, tool_calls: calls = [] } = choices[0].message;
    const { start_index: start, end_index: end, ...source } = annotations[0].url_citation;
    expect([cut(content, start, end), source, calls]).toEqual([WORDS, SKY, []]);
    expect(images).toEqual([{ type: 'image_url', image_url: { url: IMAGE_URL } }]);
  });

  test.each([false, true])('Responses (stream: %s)', async (stream) => {
    ask();
    const [{ responses }, body] = [openai(site), { model, input: [hi] }];
    const { id, output } = await (stream
      ? responses.stream(body).finalResponse()
      : responses.create(body));
    const { text, annotations } = output.findLast(({ type }) => type === 'message').content[0];
    expect(annotations).toMatchObject([{ type: 'url_citation', ...SKY }]);
    expect(cut(text, annotations[0].start_index, annotations[0].end_index)).toBe(WORDS);
    expect(output.at(-1)).toMatchObject({ type: 'image_generation_call', result: IMAGE });
    expect(output).toMatchObject((await responses.retrieve(id)).output);
  });

  test('AG-UI, live and on a page that is opened later', async () => {
    const url = `${site.server.url}/v1/agents/${model}/ag-ui`;
    const client = new Client({ url, headers: site.headers, threadId: randomUUID() });
    const check = ({ messages }) => {
      const of = (kind) => messages.find(({ activityType }) => activityType === kind).content;
      const { messageId, sources } = of('sources');
      const { content } = messages.find(({ id }) => id === messageId);
      expect(sources).toMatchObject([SKY]);
      expect(cut(content, sources[0].start, sources[0].end)).toBe(WORDS);
      expect(of('file').source).toEqual({ type: 'data', value: IMAGE, mimeType: 'image/png' });
    };
    ask();
    await client.say('Hi');
    check(client);
    ask();
    await client.say('Again');
    const later = client.newTab();
    await later.go();
    check(later);
  });
}

describe.skipIf(noServer)('an agent of ours', () => {
  const site = useSite();
  const answer = [
    'Looking 👀.',
    { search: 'sky', found: [SKY] },
    'Our 🌞 says the ',
    { text: WORDS, cite: [SKY] },
    ' See:',
    { image: IMAGE },
  ];
  const ask = () => site.model.script(answer);

  test('the AI SDK, live and stored, with a first attempt taken back', async () => {
    const lost = [{ search: 'lost', found: [] }, { text: 'No.', cite: [SKY] }, { cut: true }];
    site.model.script(lost, answer, ['Fine.']);
    const chat = chatOn(site, 'default');
    await chat.sendMessage({ text: 'Hi' });
    expect(chat.parts).toMatchObject([
      { type: 'text', text: 'Looking 👀.' },
      {
        type: 'tool-web_search',
        state: 'output-available',
        providerExecuted: true,
        input: { query: 'sky' },
        output: { sources: [SKY] },
      },
      { type: 'text', citations: [{ source: SKY }] },
      { type: 'source-url', ...SKY },
      { type: 'file', mediaType: 'image/png', url: IMAGE_URL },
    ]);
    const { text, citations } = chat.parts[2];
    expect(text.slice(citations[0].startIndex, citations[0].endIndex)).toBe(WORDS);
    await expectStored(site, chat);
    await chat.sendMessage({ text: 'Bluer.' });
    expect(JSON.stringify(site.seen())).toContain(IMAGE_URL);
  });

  otherFormats(site, 'default', ask);

  test('MCP', async () => {
    ask();
    const { content } = await (await connect(overHttp(site.server), NEW)).call('Hi');
    expect(content.slice(1, 3)).toEqual([
      { type: 'image', data: IMAGE, mimeType: 'image/png' },
      { type: 'resource_link', uri: SKY.url, name: SKY.title },
    ]);
  });

  test('an image that an OpenAI client sends back reaches the model', async () => {
    site.model.script(answer, ['Fine.'], answer, ['Fine.']);
    const [{ chat, responses }, model] = [openai(site), 'default'];
    const { choices } = await chat.completions.create({ model, messages: [hi] });
    await chat.completions.create({ model, messages: [hi, choices[0].message, hi] });
    expect(JSON.stringify(site.seen())).toContain(IMAGE_URL);
    const { output } = await responses.create({ model, input: [hi], store: false });
    await responses.create({ model, input: [hi, ...output, hi] });
    expect(JSON.stringify(site.seen())).toContain(IMAGE_URL);
  });

  test("a provider's search is a call with its result in Responses and AG-UI", async () => {
    ask();
    const { output } = await openai(site).responses.create({ model: 'default', input: 'Hi' });
    expect(output[1]).toMatchObject({
      type: 'web_search_call',
      status: 'completed',
      action: { type: 'search', query: 'sky', sources: [{ type: 'url', url: SKY.url }] },
    });
    ask();
    const url = `${site.server.url}/v1/agents/default/ag-ui`;
    const client = new Client({ url, headers: site.headers, threadId: randomUUID() });
    await client.say('Hi');
    const [, { toolCalls }, result] = client.messages;
    expect(toolCalls).toMatchObject([{ id: result.toolCallId, function: { name: 'web_search' } }]);
    expect(JSON.parse(result.content).sources).toEqual([SKY]);
  });
});

describe.skipIf(noServer)('an AI SDK app', () => {
  const [site, requests] = [keyedSite(), []];
  const source = { type: 'source', sourceType: 'url', id: 's1', ...SKY };
  const parts = [
    { type: 'source-document', sourceId: 'd', mediaType: 'text/csv', title: 'Rain', filename: 'r' },
    { type: 'file', mediaType: 'image/png', url: IMAGE_URL, providerMetadata: { app: { n: 1 } } },
    { type: 'file', mediaType: 'image/png', url: 'https://app.example/elsewhere.png' },
  ];
  const citations = [{ source, startIndex: 7, endIndex: 7 + WORDS.length }];
  let endpoint, extra;
  beforeAll(async () => {
    const play = async (request, response) => {
      requests.push(await json(request));
      const frames = [
        { type: 'start' },
        { type: 'text-start', id: 'a' },
        { type: 'text-delta', id: 'a', delta: `🌞 The ${WORDS} Yes.` },
        { type: 'text-end', id: 'a', citations },
        ...extra,
        { type: 'finish' },
      ];
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.end(frames.map((frame) => `data: ${JSON.stringify(frame)}\n\n`).join(''));
    };
    endpoint = await listen(createServer(play));
    const config = `[agents.default]\nurl = "${endpoint.url}"\nformat = "ai-sdk"\n`;
    site.server = await startServer({ config });
  });
  afterAll(async () => {
    await site.server.close();
    await endpoint.close();
  });

  test('has its sources and files in the log, and gets them back unchanged', async () => {
    extra = parts;
    const chat = chatOn(site, 'default');
    await chat.sendMessage({ text: 'Hi' });
    const plain = (value) => JSON.parse(JSON.stringify(value));
    const shown = plain(chat.parts);
    expect(shown).toEqual([expect.objectContaining({ type: 'text', citations }), ...parts]);
    await expectStored(site, chat);
    const { data } = await site.call(`/v1/sessions/${chat.id}/messages`);
    const logged = data.at(-1).parts.filter(({ echo }) => !echo);
    expect(logged).toMatchObject([
      { type: 'text', sources: [{ ...SKY, start: 6, end: 16 }, { title: 'Rain' }] },
      { type: 'file', data: IMAGE },
      { type: 'data', value: parts[2] },
    ]);
    await chat.sendMessage({ text: 'More' });
    expect(requests.at(-1).messages[1].parts).toEqual(shown);
  });

  otherFormats(site, 'default', () => (extra = [parts[1]]));
});
