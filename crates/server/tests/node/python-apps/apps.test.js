// Unchanged pydantic-ai and LangGraph apps behind the server. One file, since they are slow to start.

import { randomUUID } from 'node:crypto';

import { findChromium, gate, launchChromium } from '@runstream/testkit';
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';

import { Client } from '../ag-ui-client.js';
import { Chat } from '../chat.js';
import { noServer, until, WEATHER } from '../support.js';
import { findPython } from './apps.js';
import { call, useApps } from './site.js';

const APPS = ['pydantic-ai', 'langgraph'];
const [ADD, ORDER] = [call('add_item', { item: 'tea' }), call('place_order')];
const soon = (read) => expect.poll(read, { timeout: 10_000 });

/** Each id gives way to its number, so what refers to what is still compared. */
function withoutIds(value) {
  const ids = new Map();
  const number = (id) => ids.get(id) ?? ids.set(id, ids.size).get(id);
  const isId = (key, it) => typeof it === 'string' && /^id$|[a-z]Id$|_id$/.test(key);
  return JSON.parse(JSON.stringify(value, (key, it) => (isId(key, it) ? number(it) : it)));
}

describe.skipIf(noServer || !findPython())('behind the server', () => {
  const site = useApps();
  const approve = (client, approved) =>
    client.pendingInterrupts.length > 0
      ? client.resolve({ approved })
      : client.go({ forwardedProps: { command: { resume: { approved } } } });

  let browser;
  afterAll(() => browser?.close());

  describe.skipIf(!findChromium()).each(APPS)('in a browser, %s', (name) => {
    beforeAll(async () => void (browser ??= await launchChromium()));

    /** A user's new thread, or the same thread in another tab. */
    async function open(beside) {
      const context = beside?.context() ?? (await browser.newContext());
      if (!beside) onTestFinished(() => context.close());
      const scopes = ['read', 'send', 'cancel', 'approve'];
      const { token } = await site.post('/v1/tokens', { user: 'ann', agents: [name], scopes });
      const query = { server: site.server.url, name, token, threadId: randomUUID() };
      const page = await context.newPage();
      await page.goto(beside?.url() ?? `${site.page.url}/?${new URLSearchParams(query)}`);
      if (!beside) await shows(page, [], 'success');
      return page;
    }
    const press = (page, label) => page.getByRole('button', { name: label }).click();
    async function send(page, text) {
      await page.locator('input').fill(text);
      await press(page, 'Send');
    }
    const shows = (page, messages, status, cart = '') =>
      soon(() =>
        page.evaluate(() =>
          [...document.querySelectorAll('li, aside, output')].map((it) => it.textContent),
        ),
      ).toEqual([...messages, cart, status]);

    test('a refresh and a second tab in mid-answer both get the rest', async () => {
      const rest = gate();
      site.model.script([ADD], ['In.'], ['One ', rest, 'two.']);
      const page = await open();
      await send(page, 'Tea');
      const earlier = ['Tea', 'Added tea.', 'In.'];
      await shows(page, earlier, 'success', 'tea');
      await send(page, 'Count');
      await shows(page, [...earlier, 'Count', 'One '], 'running', 'tea');
      await page.reload();
      const tabs = [page, await open(page)];
      for (const tab of tabs) await shows(tab, [...earlier, 'Count', 'One '], 'running', 'tea');
      rest.open();
      for (const tab of tabs) await shows(tab, [...earlier, 'Count', 'One two.'], 'success', 'tea');
      expect(site.requests(name)).toBe(2);
    });

    test('an approval outlasts a refresh, and two tabs that give it order once', async () => {
      site.model.script([ADD], [ORDER], ['Done.']);
      const page = await open();
      await send(page, 'Buy tea');
      await shows(page, ['Buy tea', 'Added tea.'], 'waiting', 'tea');
      await page.reload();
      const tabs = [page, await open(page)];
      for (const tab of tabs) await shows(tab, ['Buy tea', 'Added tea.'], 'waiting', 'tea');
      expect(site.orders(name)).toEqual([]);
      for (const tab of tabs) {
        await press(tab, 'Approve');
        await shows(tab, ['Buy tea', 'Added tea.', 'Ordered: tea.', 'Done.'], 'success', 'tea');
      }
      expect([site.orders(name), site.requests(name)]).toEqual([['Ordered: tea.'], 2]);
    });

    test('Stop closes the request, and the next message follows what was said', async () => {
      site.model.script(['Slow', gate()], ['Quick.']);
      const page = await open();
      await send(page, 'Go');
      await shows(page, ['Go', 'Slow'], 'running');
      await press(page, 'Stop');
      await shows(page, ['Go', 'Slow'], 'cancelled');
      await site.lastRequest(name).closed;
      await send(page, 'Faster');
      await shows(page, ['Go', 'Slow', 'Faster', 'Quick.'], 'success');
      expect([site.seen(), site.requests(name)]).toEqual([['Go', 'Slow', 'Faster'], 2]);
    });

    test('a regenerated answer is gone for the model, the page and the next turn', async () => {
      site.model.script(['Old.'], ['New.'], ['Yes.']);
      const page = await open();
      await send(page, 'Go');
      await shows(page, ['Go', 'Old.'], 'success');
      await press(page, 'Regenerate');
      await shows(page, ['Go', 'New.'], 'success');
      expect(site.seen()).toEqual(['Go']);
      await page.reload();
      await shows(page, ['Go', 'New.'], 'success');
      await send(page, 'Sure?');
      await shows(page, ['Go', 'New.', 'Sure?', 'Yes.'], 'success');
      expect([site.seen(), site.requests(name)]).toEqual([['Go', 'New.', 'Sure?'], 3]);
    });
  });

  test.each([...APPS, 'langgraph-outcome'])('%s gives what it gives directly', async (name) => {
    async function converse(client) {
      const first = site.model.requests.length;
      site.model.script(
        ...[
          [{ reasoning: 'Hm.' }, 'Adding.', ADD],
          ['In', ' it is.'],
        ],
        ...[[ORDER], ['Not ordered.'], [ORDER], ['Ordered.']],
        ...[[call('weather', { city: 'Oslo' })], ['Cold.']],
      );
      const parameters = { tools: [WEATHER], context: [{ description: 'Page', value: 'Cart' }] };
      await client.say('Tea', parameters);
      await client.say('Order');
      await approve(client, false);
      client.setState({ ...client.state, items: ['tea', 'milk'] });
      await client.say('Order now');
      await approve(client, true);
      await client.say('Weather?', parameters);
      const toolCallId = client.messages.at(-1).toolCalls[0].id;
      client.addMessage({ id: randomUUID(), role: 'tool', toolCallId, content: 'Snow' });
      await client.go(parameters);
      const told = site.model.requests.slice(first).map(({ messages, tools }) => [messages, tools]);
      const { messages, state, events } = client;
      return withoutIds({ messages, state, told, types: events.map(({ type }) => type) });
    }
    const direct = await converse(new Client({ url: site.endpoint(name) }));
    const client = site.client(name);
    expect(await converse(client)).toEqual(direct);
    expect(client.said.slice(-4)).toEqual(['Ordered.', 'Weather?', 'Snow', 'Cold.']);
    expect(site.orders(name)).toEqual(['Ordered: tea, milk.', 'Ordered: tea, milk.']);
    const tab = client.newTab();
    await tab.go();
    expect([tab.messages, tab.state]).toEqual([client.messages, client.state]);
  });

  describe.each(APPS)('%s', (name) => {
    test('has had one request after kill -9, and the conversation goes on', async () => {
      site.model.script([ADD], ['Half', gate()], ['Whole.']);
      const client = site.client(name);
      const cut = client.say('Tea').catch(() => {});
      await until(() => client.said.includes('Half'));
      await site.server.restart('SIGKILL');
      await cut;
      const tab = client.newTab();
      expect((await tab.go()).at(-1)).toMatchObject({ type: 'RUN_ERROR', code: 'interrupted' });
      expect([tab.said, site.requests(name)]).toEqual([['Tea', 'Added tea.', 'Half'], 1]);
      await tab.say('Go on');
      expect(site.seen()).toEqual(['Tea', 'Added tea.', 'Half', 'Go on']);
      expect(tab.said.at(-1)).toBe('Whole.');
    }, 60_000);

    test('sees one branch, after an edit, a return and a regeneration by another client', async () => {
      site.model.script(['A.'], ['B.'], ['C.'], ['D.'], ['E.']);
      const client = site.client(name);
      await client.say('One');
      await client.say('Two');
      const first = client.messages;
      client.setMessages(first.slice(0, 2));
      await client.say('Deux');
      expect(site.seen()).toEqual(['One', 'A.', 'Deux']);
      client.setMessages(first);
      await client.say('Three');
      expect(site.seen()).toEqual(['One', 'A.', 'Two', 'B.', 'Three']);
      const session = `${site.server.url}/v1/sessions/${client.threadId}`;
      const { head } = await (await fetch(session, { headers: site.headers })).json();
      await site.post(`/v1/runs/${head}/regenerate`, {});
      await client.go();
      expect(site.seen()).toEqual(['One', 'A.', 'Two', 'B.', 'Three']);
      expect(client.said).toEqual([...site.seen(), 'E.']);
    });

    test('answers a message that comes in place of an approval', async () => {
      site.model.script([ORDER], ['As you wish.']);
      const client = site.client(name);
      await client.say('Order');
      const cancel = ({ id }) => ({ interruptId: id, status: 'cancelled' });
      await client.say('Rather not', { resume: client.pendingInterrupts.map(cancel) });
      expect(site.seen()).toEqual([
        'Order',
        expect.stringMatching(/cancelled|unknown/),
        'Rather not',
      ]);
      expect([client.said.at(-1), site.orders(name)]).toEqual(['As you wish.', []]);
    });

    test("does not show a token the session's context", async () => {
      site.model.script(['Hello.']);
      const { id } = await site.post('/v1/sessions', { agent: name, context: 'gold-plan' });
      const { token } = await site.post('/v1/tokens', { session_id: id });
      const client = site.client(name, id);
      client.headers = { authorization: `Bearer ${token}` };
      expect(JSON.stringify(await client.say('Hi'))).not.toContain('gold-plan');
      expect(client.said).toEqual(['Hi', 'Hello.']);
    });
  });

  test.each(['pydantic-ai', 'pydantic-ai-vercel'])(
    "%s reads in the AI SDK's client",
    async (name) => {
      site.model.script([{ reasoning: 'Hm.' }, ADD], [ORDER], ['Done.']);
      const api = `${site.server.url}/v1/agents/${name}/chat`;
      const chat = new Chat({
        id: randomUUID(),
        transport: new DefaultChatTransport({ api, headers: site.headers }),
        sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
      });
      await chat.sendMessage({ text: 'Buy tea' });
      const { approval } = chat.parts.find(({ state }) => state === 'approval-requested');
      await chat.addToolApprovalResponse({ id: approval.id, approved: true });
      await chat.endsWith('Done.');
      expect(chat.parts.filter(({ type }) => !type.startsWith('data-'))).toMatchObject([
        { type: 'reasoning', text: 'Hm.' },
        { type: 'tool-add_item', input: { item: 'tea' }, output: 'Added tea.' },
        { type: 'tool-place_order', state: 'output-available' },
        { type: 'text', text: 'Done.' },
      ]);
      // Only AG-UI has state, which the server keeps for a client that knows of none.
      expect(site.orders(name)).toEqual([name === 'pydantic-ai' ? 'Ordered: tea.' : 'Ordered: .']);
    },
  );

  test("pydantic-ai's stream for the AI SDK reads in the AG-UI client", async () => {
    site.model.script([{ reasoning: 'Hm.' }, ADD], [ORDER], ['Done.'], ['Yes.']);
    const client = site.client('pydantic-ai-vercel');
    await client.say('Buy tea');
    await client.resolve({ approved: true });
    await client.say('Sure?');
    const said = ['Added tea.', 'Ordered: .', 'Done.', 'Sure?'];
    expect(client.said).toEqual(['Buy tea', 'Hm.', ...said, 'Yes.']);
    expect(site.seen()).toEqual(['Buy tea', ...said]);
  });
});
