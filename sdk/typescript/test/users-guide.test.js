// Follows docs/users.md block by block, against a server that has its configuration.

import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

import {
  findRunstream,
  lastText,
  listen,
  runSample,
  samplesOf,
  startModel,
  startServer,
} from '@runstream/testkit';
import { expect, onTestFinished, test } from 'vitest';

import * as sdk from '../src/index.js';

const WEBHOOK_SECRET = `whsec_${btoa('a secret that is only for this test')}`;

test.skipIf(!findRunstream())(
  'the guide to users works from top to bottom',
  async () => {
    const http = createServer();
    const [model, shop] = await Promise.all([startModel(), listen(http)]);
    const config = samplesOf('users.md', 'toml')
      .join('\n')
      .replaceAll('https://shop.example.com', shop.url)
      .replace('runs = 200', 'runs = 3');
    const flags = ['--model', 'mock:m'];
    const server = await startServer({
      config,
      model,
      flags,
      env: { WEBHOOK_SECRET },
      files: { 'help/returns.md': 'Within 30 days.' },
    });
    onTestFinished(() => Promise.all([server.close(), model.close(), shop.close()]));

    const [keys, printed, notified] = [[], [], []];
    const customer = { id: 'ann', shopKey: 'the-key-of-ann' };
    const scope = {
      customer,
      process: { env: { RUNSTREAM_API_KEY: server.apiKey, WEBHOOK_SECRET } },
      console: { log: (...words) => printed.push(words.join(' ')) },
      fetch: async () => new Response(await scope.tokenFor(customer)),
      file: new File(['A-1001,late\n'.repeat(10_000)], 'orders.csv'),
      notify: (...told) => notified.push(told.join(': ')),
    };
    const blocks = samplesOf('users.md');
    /** Runs the next block, and keeps these of its names for the later ones. */
    async function next(names = '') {
      const options = { scope, modules: { '@runstream/sdk': sdk }, server: server.url };
      Object.assign(scope, await runSample(blocks.shift(), { ...options, result: `{ ${names} }` }));
    }
    async function latestRequest() {
      const { head } = await scope.runstream.sessions.get(scope.chat.id);
      await scope.runstream.agents.streamExecution(head).wait();
      return model.requests.at(-1);
    }

    http.on('request', async (request, response) => {
      const { url, method, headers } = request;
      const body = await text(request);
      if (url === '/orders') {
        keys.push(headers['x-api-key']);
        return response.end('One kettle.');
      }
      // Until its block has run, the backend is down.
      const answer = await scope.onWebhook?.(new Request(shop.url, { method, headers, body }));
      response.writeHead(answer?.status ?? 503).end();
    });
    model.script([{ call: 'list_orders' }], ['On its way.'], ['Kjele.'], ['All.']);

    await next('Runstream, runstream, tokenFor');
    await next('client, chat, found');
    expect(scope.found.data).toMatchObject([{ title: 'My kettle', user: 'ann' }]);
    expect(keys).toEqual(['the-key-of-ann']);
    expect(lastText(await latestRequest(), 'system')).toContain('account is ann.');

    await next();
    expect(lastText(await latestRequest(), 'system')).toContain('Write in Norwegian.');
    await next();
    expect(lastText(await latestRequest())).toMatch(/late\?.*A-1001.*uploads\//s);
    expect(lastText(await latestRequest(), 'system')).not.toContain('Norwegian');

    await next();
    await next();
    expect(printed).toEqual([
      expect.stringMatching(/^Try again in 14[34]\d minutes\.$/),
      expect.stringMatching(/^ann \d{4}-\d\d-\d\d 3 0$/),
    ]);

    await next('onWebhook');
    await expect
      .poll(() => notified.toSorted(), { timeout: 30_000 })
      .toEqual(['ann: All.', 'ann: Kjele.', 'ann: On its way.']);
    expect((await fetch(`${shop.url}/webhook`, { method: 'POST', body: '{}' })).status).toBe(401);

    await next();
    expect((await scope.runstream.sessions.list()).data).toEqual([]);
    expect(blocks).toEqual([]);
  },
  60_000,
);
