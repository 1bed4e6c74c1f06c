import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

import { listen, startModel, startServer } from '@runstream/testkit';
import { expect, onTestFinished, test } from 'vitest';

import { Client } from './ag-ui-client.js';
import { noServer, WEATHER } from './support.js';

test.skipIf(noServer)("a page's state and props reach our tools, as they are by then", async () => {
  const seen = [];
  const respond = async (request, response) => {
    seen.push((await json(request)).fields);
    response.end('Done');
  };
  const [model, tool] = await Promise.all([startModel(), listen(createServer(respond))]);
  const declare = (name, more) =>
    `[tools.${name}]\ndescription = "A tool."\nparameters = { type = "object" }\nurl = "${tool.url}"\n${more}\n`;
  const agent = '[agents.default]\nmodel = "mock:m"\ntools = ["look", "pay"]\n';
  const config = agent + declare('look', '') + declare('pay', 'needs_approval = true');
  const server = await startServer({ config, model, apiKey: null });
  onTestFinished(() => Promise.all([server, model, tool].map((part) => part.close())));

  model.script([{ call: 'look' }], [{ call: 'pay' }], ['Paid.']);
  const url = `${server.url}/v1/agents/default/ag-ui`;
  const client = new Client({ url, initialState: { cart: 1 } });
  const context = [{ description: 'Page', value: 'Cart' }];
  await client.say('Pay', { forwardedProps: { theme: 'dark' }, context });
  client.setState({ cart: 2 });
  await client.resolve({ approved: true });
  expect(seen).toEqual([
    { state: { cart: 1 }, forwardedProps: { theme: 'dark' }, context },
    { state: { cart: 2 } },
  ]);
});

test.skipIf(noServer)(
  "an endpoint in OpenAI's format reads as AG-UI, with the page's tools",
  async () => {
    const model = await startModel();
    const config = `[agents.default]\nurl = "${model.url}/chat/completions"\nformat = "openai-chat"`;
    const server = await startServer({ config, apiKey: null });
    onTestFinished(() => Promise.all([server.close(), model.close()]));

    model.script([{ reasoning: 'Hm.' }, 'Looking.', { call: 'weather' }], ['Cold.'], ['Yes.']);
    const client = new Client({ url: `${server.url}/v1/agents/default/ag-ui` });
    const { outcome } = (await client.say('Weather?', { tools: [WEATHER] })).at(-1);
    const [toolCallId] = outcome.pendingToolCallIds;
    client.addMessage({ id: 't', role: 'tool', toolCallId, content: 'Snow' });
    await client.go({ tools: [WEATHER] });
    await client.say('Sure?');
    const tab = client.newTab();
    await tab.go();
    const said = ['Weather?', 'Hm.', 'Looking.', 'Snow', 'Cold.', 'Sure?', 'Yes.'];
    expect([client.said, tab.said]).toEqual([said, said]);
    expect(client.messages[2]).toMatchObject({
      content: 'Looking.',
      toolCalls: [{ id: toolCallId }],
    });
  },
);
