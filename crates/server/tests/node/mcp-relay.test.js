// What an agent's own MCP server asks reaches the user of the client that called the agent.

import { findMcpFile, startModel, startServer, startShop } from '@runstream/testkit';
import { describe, expect, onTestFinished, test } from 'vitest';

import { accept, connect, NEW, OLD, overHttp } from './mcp-client.js';
import { noServer } from './support.js';

describe.skipIf(noServer || !findMcpFile('shop.mjs')).each([OLD, NEW])('in %s', (version) => {
  async function serve(oauth) {
    const shop = await startShop({ oauth });
    const model = await startModel(({ messages }) => {
      const { role, content } = messages.at(-1);
      return [role === 'tool' ? content : { call: `shop__${content}` }];
    });
    const agent = 'model = "mock:m"\nmcp = ["shop"]\nallow = ["shop__ship", "shop__pay"]';
    const config = `[agents.default]\n${agent}\n[mcp.shop]\nurl = "${shop.url}"`;
    const server = await startServer({ config, model });
    onTestFinished(() => Promise.all([server.close(), shop.close(), model.close()]));
    return (user, elicit) => connect(overHttp(server, { query: `?user=${user}` }), version, elicit);
  }

  test('a form and a page are passed on', async () => {
    const results = [
      accept({ name: 'Ada' }),
      accept({ name: 'A' }),
      { action: 'cancel' },
      accept(),
    ];
    const { call, asked } = await (await serve(false))('ada', () => results.shift());
    const told = [];
    for (const tool of ['ship', 'ship', 'ship', 'pay'])
      told.push(JSON.parse((await call(tool)).text));
    expect(told).toMatchObject([
      accept({ name: 'Ada', boxes: 1 }),
      { action: 'cancel' },
      { action: 'cancel' },
      { action: 'accept' },
    ]);
    expect(asked[0].message).toBe('shop: Where to? <b>Now</b>');
    expect(asked[3]).toMatchObject({ mode: 'url', url: 'https://pay.invalid/1' });
  });

  test('a sign-in is passed on as a page, or else as a link in the result', async () => {
    const open = await serve(true);
    const ada = await open('ada', () => accept());
    const calling = ada.call('whoami');
    await expect.poll(() => ada.asked.length, { timeout: 20_000 }).toBe(1);
    await fetch(`${ada.asked[0].url}&person=ada`);
    expect((await calling).text).toMatch(/^ada /);
    expect(ada.asked).toHaveLength(1);

    const { call } = await open('bob');
    const { content, session_id } = await call('whoami');
    await fetch(`${content[0].text.split('\n').at(-1)}&person=bob`);
    expect((await call({ message: '', session_id })).text).toMatch(/^bob /);
  });
});
