import { Runstream } from '@runstream/sdk';
import { gate, lastText, runSample, samplesOf } from '@runstream/testkit';
import { beforeAll, expect } from 'vitest';

import { button, expectAccessible, expectTexts, isFirefox, suite, test } from './suite.js';

const KEY = 'key-of-the-operating-tests';
const OTHER_KEY = 'key-of-another-owner';
const MORE = `
[agents.brief]
model = "mock:small"
instructions = "Be <b>brief</b>."
temperature = 0.25
tools = ["read_file"]
delegates = ["researcher"]
max_steps = 2
`;
const site = suite({ apiKey: KEY, otherKey: OTHER_KEY, more: MORE, files: { 'a.txt': 'Apples' } });
const PHONE = { viewport: { width: 360, height: 640 } };
const LISTED = 24;

const bash = (command) => ({ call: 'bash', args: { command } });
const delegate = (task) => ({ call: 'researcher', args: { task } });
const read = { call: 'read_file', args: { path: 'a.txt' } };
const link = (scope, name) => scope.getByRole('link', { name, exact: true });
const titles = (page) => page.locator('td.title');
const row = (page, name) => page.locator('.summary .row').filter({ hasText: name });
const client = (apiKey = KEY) => new Runstream({ baseUrl: site.server.url, apiKey });

/** What the model says to each message. It answers a tool's result with "Done." */
function respond(replies) {
  site.model.respond = (request) =>
    request.messages.at(-1).role === 'tool' ? ['Done.'] : (replies[lastText(request)] ?? ['Fine.']);
}

async function open(hash, { key = KEY, ...options } = {}) {
  const page = await site.open(hash, options);
  await page.getByLabel('API key').fill(key);
  await page.keyboard.press('Enter');
  await page.getByRole('status', { name: 'Connection' }).waitFor();
  // So axe checks the colours of one theme in each pass.
  if (isFirefox) await page.locator('html').evaluate((it) => (it.style.colorScheme = 'dark'));
  return page;
}

async function expectToFit(page) {
  const overflows = (all) => all.map((it) => it.scrollWidth - it.clientWidth).filter(Boolean);
  expect(await page.locator('main, .frame').evaluateAll(overflows)).toEqual([]);
}

// The other owner has a history that no test adds to.
beforeAll(async () => {
  if (!site.model) return;
  respond({ 'Broken zebra': [{ status: 401, message: 'No.' }] });
  const finish = async (agent, task, user) =>
    (await client(OTHER_KEY).agents.stream(agent, { task, user })).wait().catch(() => undefined);
  await finish('brief', 'Striped zebra', 'ann');
  await finish('default', 'Broken zebra', 'bo');
  await Promise.all(Array.from({ length: LISTED - 2 }, (_, n) => finish('default', `Horse ${n}`)));
});

test('the inbox has all that waits, and is cleared by keyboard', async () => {
  respond({
    Both: [delegate('Ask'), delegate('Work')],
    Ask: [bash('echo asked')],
    Work: [gate()],
    Question: [{ call: 'ask_user', args: { question: 'Which branch?' } }],
    Elsewhere: [bash('echo elsewhere')],
    Late: [bash('echo late')],
  });
  const waiting = async () => (await client().executions.list({ pending: true })).data;
  for (const text of ['Elsewhere', 'Question', 'Both']) await site.chat(text);
  await expect.poll(waiting).toHaveLength(3);
  const [both, , elsewhere] = await waiting();
  expect(both.status).toBe('running');

  const page = await open('sessions?status=paused');
  const states = page.locator('tbody .status');
  await expectTexts(states, ['Needs input', 'Needs input', 'Needs input']);
  await expectAccessible(page);
  await page.goto(`${site.url}/#/runs?status=paused`);
  await page.getByRole('row', { name: /^Both Needs input/ }).waitFor();
  await page.getByRole('link', { name: 'Inbox 3 waiting' }).click();
  const card = (name) => page.getByRole('article', { name });
  await card('Both').getByRole('form', { name: 'researcher wants to run bash' }).waitFor();
  await button(card('Elsewhere'), 'Approve').waitFor();
  await card('Question').getByLabel('Your answer').waitFor();
  await expectAccessible(page);

  const place = () => card('Question').evaluate((it) => it.offsetTop);
  const before = await place();
  await site.chat('Late');
  await expect.poll(waiting).toHaveLength(4);
  await client().executions.deny(elsewhere.id, elsewhere.pending[0].call_id);
  await card('Elsewhere').getByText('Completed').waitFor();
  await expectTexts(page.locator('.card > header h2'), ['Elsewhere', 'Question', 'Both', 'Late']);
  expect(await place()).toBe(before);

  await card('Question').getByLabel('Your answer').focus();
  await page.keyboard.type('main\n');
  for (const name of ['Both', 'Late']) {
    await card(name).and(page.locator(':focus')).waitFor();
    const approve = button(card(name), 'Approve').and(page.locator(':focus'));
    await button(card(name), 'Approve').waitFor();
    for (let presses = 0; !(await approve.count()); presses++) {
      expect(presses).toBeLessThan(6);
      await page.keyboard.press('Tab');
    }
    await page.keyboard.press('Enter');
  }
  await page.getByText('Nothing waits for you').waitFor();
  await link(page, 'Inbox').waitFor();
  const results = () => site.model.requests.map((request) => lastText(request, 'tool').trim());
  const wanted = ['main', expect.stringMatching(/^asked/), expect.stringMatching(/^late/)];
  await expect.poll(results).toEqual(expect.arrayContaining(wanted));
  await client().executions.cancel(both.id);
});

test('lists are narrowed by the address, and Back returns to the same row', async () => {
  const page = await open('runs', { key: OTHER_KEY });
  await page.getByText('Signed in as other').waitFor();
  await expect.poll(() => titles(page).count()).toBe(LISTED);
  await link(page, 'Striped zebra').click({ trial: true });
  const top = () => page.locator('.frame').evaluate((it) => it.scrollTop);
  const left = await top();
  expect(left).toBeGreaterThan(300);
  await link(page, 'Striped zebra').click();
  await page.getByRole('heading', { name: 'Striped zebra' }).waitFor();
  await page.goBack();
  await link(page, 'Striped zebra').and(page.locator(':focus')).waitFor();
  expect(await top()).toBe(left);

  await page.getByLabel('Search the runs').fill('ZEBRA');
  await page.keyboard.press('Enter');
  await expectTexts(titles(page), ['Broken zebra', 'Striped zebra']);
  await expectAccessible(page);
  await page.getByLabel('Filter by agent').selectOption('brief');
  await expectTexts(titles(page), ['Striped zebra']);
  await page.goBack();
  await page.getByLabel('Filter by user').fill('bo');
  await page.keyboard.press('Enter');
  await expectTexts(titles(page), ['Broken zebra']);
  const [{ created_at: started }] = (await client(OTHER_KEY).executions.list({ user: 'bo' })).data;
  const day = new Date(started).toLocaleDateString('sv');
  await page.getByLabel('To', { exact: true }).fill('2020-01-01');
  await page.getByText('No runs match').waitFor();
  await page.getByLabel('To', { exact: true }).fill(day);
  await page.getByLabel('From').fill(day);
  await expect.poll(() => page.url()).toContain(`#/runs?q=ZEBRA&user=bo&to=${day}&from=${day}`);
  await page.reload();
  await expectTexts(titles(page), ['Broken zebra']);
  expect(await page.getByLabel('Search the runs').inputValue()).toBe('ZEBRA');

  // Words that were typed and not sent do not pull the user back to the list.
  await page.getByLabel('Search the runs').fill('unsent');
  await page.goto(`${site.url}/#/inbox`);
  await page.getByText('Nothing waits for you').waitFor();

  await page.goto(`${site.url}/#/runs?from=yesterday`);
  await page.getByRole('alert').getByText('“yesterday” is not a date').waitFor();
  await link(page, 'Clear filters').click();
  await expect.poll(() => titles(page).count()).toBe(LISTED);
  expect(await page.getByLabel('Search the runs').inputValue()).toBe('');
});

test('on a phone, the charts give each figure by day, user and model, and lead to the runs', async () => {
  const page = await open('usage?days=7', { key: OTHER_KEY, ...PHONE });
  const time = expect.stringMatching(/^[\d.]+ m?s$/);
  const [{ input_tokens, output_tokens }] = (await client(OTHER_KEY).usage.list()).data;
  const figures = page.locator('.chart strong');
  await expectTexts(figures, ['24', '1', time, `${input_tokens + output_tokens}`, '$0.01']);
  const cells = (name) => page.getByRole('row', { name }).getByRole('cell');
  await expectTexts(cells(/^mock:small/), ['1', '0', time, '11', '$0.00015']);
  await expectAccessible(page);
  await expectToFit(page);

  const plot = page.getByRole('slider', { name: 'Runs by day' });
  await plot.press('Home');
  await expectTexts(figures, ['0', '0', '–', '0', '$0.00']);
  expect(await plot.getAttribute('aria-valuetext')).toMatch(/\d.*: 0$/);
  await plot.press('Escape');
  await link(page, 'By user').click();
  await link(page, 'Failures').click();
  await expectTexts(page.locator('tbody th'), ['bo', 'No user', 'ann']);
  await link(page, 'bo').click();
  await expectTexts(figures.first(), ['1']);
  await link(page, 'List the failures').click();
  await expectTexts(titles(page), ['Broken zebra']);
  await button(page, 'Filters (4)').click();
  expect(await page.getByLabel('Filter by user').inputValue()).toBe('bo');
  await expectAccessible(page);
  await expectToFit(page);
});

test('a step shows what its model really received, and a token is refused it', async () => {
  respond({ Second: [delegate('Read')], Read: [read] });
  const { sessions, tokens } = client();
  const { id } = await sessions.create({ agent: 'brief' });
  const turn = async (options) => (await sessions.stream(id, options)).wait();
  await turn({ message: 'First' });
  const { head: parent } = await sessions.get(id);
  await turn({ message: 'Another branch' });
  const count = site.model.requests.length;
  await turn({ message: 'Second', parent });
  const { head: run } = await sessions.get(id);
  const [first, ofHelper, , second] = site.model.requests.slice(count);

  const page = await open(`runs/${run}?view=timeline`);
  const expectToShow = async ({ messages, tools }) => {
    const json = (text) => JSON.stringify(JSON.parse(text), null, 2);
    const texts = ({ content, tool_calls: calls }) =>
      calls?.map((call) => json(call.function.arguments)) ?? content;
    await expectTexts(page.locator('.entry pre'), messages.flatMap(texts));
    const names = tools.map((tool) => tool.function.name);
    await expectTexts(page.getByRole('region', { name: 'Tools' }).locator('.name'), names);
  };
  await row(page, 'Step 2').last().click();
  await expectAccessible(page);
  await link(page, 'What the model was given').click();
  await expectToShow(second);
  await expectTexts(page.locator('.given dd'), ['mock:small', `${second.temperature}`]);
  await page.getByRole('button', { name: /^read_file/ }).click();
  const { parameters } = second.tools.find((it) => it.function.name === 'read_file').function;
  expect(JSON.parse(await page.locator('.call pre').last().textContent())).toEqual(parameters);
  await expectAccessible(page);
  await page.getByLabel('Step', { exact: true }).selectOption('researcher: step 1');
  await expectToShow(ofHelper);
  await button(page, 'Previous').click();
  await expectToShow(first);
  await page.setViewportSize(PHONE.viewport);
  await expectToFit(page);

  const scope = { runstream: client(), runId: run, console: { log: () => undefined } };
  const sample = await runSample(samplesOf('operating.md')[0], { scope, result: 'request' });
  expect(sample.instructions).toBe(second.messages[0].content);

  const { token } = await tokens.create({ sessionId: id });
  const withToken = new Runstream({ baseUrl: site.server.url, token });
  await expect(withToken.executions.stepRequest(run, 2)).rejects.toMatchObject({ status: 403 });
});

test('the clock runs while a tool hangs, and a crash leaves its time unknown', async () => {
  respond({ Hang: [bash('sleep 90')] });
  const page = await open(`runs/${await site.run('Hang')}?view=timeline`);
  const clocks = page.locator('.facts > :nth-child(3) dd, .scale > :last-child, .tool .track + *');
  const seconds = expect.stringMatching(/^([2-9]|\d\d)\.\d s$/);
  await expectTexts(clocks, [seconds, seconds, seconds]);
  // This machine's clock is now an hour behind the server's.
  await page.addInitScript(() => {
    const { now } = Date;
    Date.now = () => now() - 3_600_000;
  });
  await page.reload();
  await row(page, 'bash').waitFor();
  const running = expect.stringMatching(/^[1-9]\d?\.\d s$/);
  expect(await clocks.allTextContents()).toEqual([running, running, running]);

  await site.server.restart();
  await page.getByText('Completed', { exact: true }).waitFor();
  await expectTexts(row(page, 'bash').locator('.tag, .track + *'), ['outcome unknown', 'unknown']);
  await row(page, 'Resumed after a crash').waitFor();
});

test('a run names its input by role and its step limit, and goes with its session', async () => {
  site.model.respond = () => [read];
  const input = Object.entries({ Rules: 'system', Hi: 'user', Hello: 'assistant', Loop: 'user' });
  const { id } = await client().sessions.create({ agent: 'brief' });
  const messages = input.map(([text, role]) => ({ role, parts: [{ type: 'text', text }] }));
  const run = await site.post(`sessions/${id}/messages`, { input: messages });
  const page = await open(`runs/${run.id}?view=timeline`);
  await expectTexts(page.locator('.page-header :is(h1, .status)'), ['Loop', 'Step limit']);
  expect(await page.title()).toBe('Loop · Runstream');
  await expectTexts(page.locator('.row .name'), [
    ...['System', 'User', 'Assistant', 'User'],
    ...['Step 1', 'read_file', 'Step 2', 'read_file', 'Step limit'],
  ]);
  await link(page, 'Conversation').click();
  await page.getByText('The run reached its step limit').waitFor();
  await expectAccessible(page);
  await link(page, 'Runs').click();
  await page.getByRole('row', { name: /^Loop Step limit/ }).waitFor();
  await page.goBack();
  await page.getByText('The run reached its step limit').waitFor();

  await client().sessions.delete(id);
  await page.getByText('There is no such run').waitFor();
  expect(await page.getByRole('main').textContent()).not.toContain('Loop');
  await expectAccessible(page);
  await button(page, 'Sign out').click();
  await page.getByLabel('API key').waitFor();
  await expectAccessible(page);
});
