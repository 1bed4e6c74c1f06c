import { Runstream } from '@runstream/sdk';
import { gate, lastText } from '@runstream/testkit';
import { expect } from 'vitest';

import { answers, bash, button, expectTexts, messageBox, say, suite, test } from './suite.js';

const site = suite({ files: { 'plan.txt': 'Ship on Friday.' } });
const connection = (page) => page.getByRole('status', { name: 'Connection' });
const waiting = (page) => page.getByRole('list', { name: 'Waiting messages' }).locator('li');
const toolResult = () => lastText(site.model.requests.at(-1), 'tool');

test('reloading in mid-answer loses and repeats nothing', async () => {
  const [middle, end] = [gate(), gate()];
  site.model.script(['one ', 'two', middle, ' three', end, ' four']);
  const page = await site.open('');
  await page.getByRole('radio', { name: /researcher/ }).check();
  await page.getByLabel('Message researcher').waitFor();
  await say(page, 'Count');
  await expectTexts(answers(page), ['one two']);
  expect(site.model.requests.at(-1).model).toBe('small');
  await messageBox(page).fill('A draft');

  await page.reload();
  await expectTexts(answers(page), ['one two']);
  expect(await messageBox(page).inputValue()).toBe('A draft');
  middle.open();
  await page.reload();
  await expectTexts(answers(page), ['one two three']);
  end.open();
  await button(page, 'Copy the answer').waitFor();
  await expectTexts(answers(page), ['one two three four']);
  await expectTexts(page.locator('.bubble'), ['Count']);
});

test('an approval given in one tab shows in another', async () => {
  site.model.script([bash('echo $((6 * 7))')], ['It ran.']);
  const id = await site.chat('Multiply');
  const [first, second] = [await site.open(`sessions/${id}`), await site.open(`sessions/${id}`)];
  await button(second, 'Approve').waitFor();
  await button(first, 'Approve').click();
  await expectTexts(answers(second), ['It ran.']);
  expect(await button(second, 'Approve').count()).toBe(0);
  await second.getByRole('button', { name: /^bash/ }).click();
  await second.getByText('Approved.').waitFor();
  expect(await second.locator('.output').textContent()).toMatch(/^42/);
});

test('waiting messages show in another tab, which can withdraw them and never polls', async () => {
  const end = gate();
  site.model.script(['Slow', end], ['Kept answer']);
  const id = await site.chat('First');
  const [first, second] = [await site.open(`sessions/${id}`), await site.open(`sessions/${id}`)];
  for (const page of [first, second]) await expectTexts(answers(page), ['Slow']);
  const asked = [];
  second.on('request', (request) => request.url().includes(id) && asked.push(request.url()));

  await say(first, 'Faster');
  await expectTexts(waiting(second), ['Steering, at the next stepFaster']);
  for (const text of ['Dropped', 'Kept']) {
    await messageBox(first).fill(text);
    await button(first, 'Queue').click();
  }
  const all = ['Steering, at the next stepFaster', 'QueuedDropped', 'QueuedKept'];
  await expectTexts(waiting(second), all);
  await first.reload();
  await expectTexts(waiting(first), all);
  await button(second, 'Withdraw').nth(1).click();
  await button(second, 'Withdraw').first().click();
  await expectTexts(waiting(first), ['QueuedKept']);
  end.open();
  for (const page of [first, second]) {
    await expectTexts(answers(page), ['Slow', 'Kept answer']);
    await expectTexts(page.locator('.bubble'), ['First', 'Kept']);
  }
  expect(asked).toEqual([]);
});

test('a chat follows a branch that is made elsewhere', async () => {
  site.model.script(['Old answer'], ['New answer']);
  const id = await site.chat('Old');
  const page = await site.open(`sessions/${id}`);
  await expectTexts(answers(page), ['Old answer']);
  await site.post(`sessions/${id}/messages`, { input: 'New', parent: null });
  await expectTexts(answers(page), ['New answer']);
  await expectTexts(page.locator('.bubble'), ['New']);
});

test('ten open tabs all stream, and all can send', async () => {
  const end = gate();
  site.model.respond = (request) => [lastText(request), end, ' done'];
  const numbers = [...Array(10).keys()];
  const pages = [];
  for (const n of numbers) pages.push(await site.open(`runs/${await site.run(`Tab ${n}`)}`));
  for (const n of numbers) {
    await expectTexts(answers(pages[n]), [`Tab ${n}`]);
    await expectTexts(connection(pages[n]), ['Live']);
    await say(pages[n], `More ${n}`);
    await pages[n].getByText('Steering, at the next step').waitFor();
  }
  end.open();
  for (const n of numbers) {
    await expectTexts(answers(pages[n]), [`Tab ${n} done`, `More ${n} done`]);
    await expectTexts(pages[n].locator('.bubble'), [`Tab ${n}`, `SteeringMore ${n}`]);
  }
});

test('edited arguments run in place of the model’s, and broken ones are not sent', async () => {
  site.model.script([bash('echo theirs')], ['Done.']);
  const page = await site.open(`runs/${await site.run('Echo')}`);
  await button(page, 'Edit…').click();
  for (const [text, complaint] of [
    ['{"command": ', /not JSON/],
    ['[]', /must be a JSON object/],
    ['{"id": 9007199254740993}', /too large/],
    ['{"command": 5}', /command/],
  ]) {
    await page.getByLabel('Arguments, as JSON').fill(text);
    await button(page, 'Approve with these').click();
    await page.getByRole('alert').getByText(complaint).waitFor();
  }
  await page.getByLabel('Arguments, as JSON').fill('{"command": "echo ours"}');
  await button(page, 'Approve with these').click();
  await expectTexts(answers(page), ['Done.']);
  expect(toolResult()).toMatch(/^ours/m);
});

test('by keyboard, a sub-agent’s call is denied with a reason and a question is answered', async () => {
  site.model.script(
    [{ call: 'researcher', args: { task: 'Look' } }],
    [bash('echo no')],
    ['I may not.'],
    [{ call: 'ask_user', args: { question: 'Which branch?' } }],
    ['Thanks.'],
  );
  const page = await site.open(`sessions/${await site.chat('Go')}`);
  const tabBackTo = async (target) => {
    await target.waitFor();
    await messageBox(page).last().focus();
    for (
      let presses = 0;
      !(await target.evaluate((it) => it.matches(':focus-visible')));
      presses++
    ) {
      expect(presses).toBeLessThan(40);
      await page.keyboard.press('Shift+Tab');
    }
  };
  await tabBackTo(
    button(page.getByRole('form', { name: 'researcher wants to run bash' }), 'Deny…'),
  );
  await page.keyboard.press('Enter');
  await page.locator('textarea.deny:focus').waitFor();
  await page.keyboard.type('Not today\n');
  await page.getByRole('form').getByText('Which branch?').waitFor();
  expect(lastText(site.model.requests.at(-2), 'tool')).toContain('Not today');

  await tabBackTo(page.getByLabel('Your answer'));
  await page.keyboard.type('main\n');
  await expectTexts(answers(page), ['Thanks.']);
  expect(toolResult()).toBe('main');
});

test('the view follows a growing answer, except while the user has scrolled up', async () => {
  const [middle, end] = [gate(), gate()];
  const lines = (word) => `${'line\n\n'.repeat(60)}${word}\n\n`;
  site.model.script([lines('first'), middle, lines('second'), end, lines('third')]);
  const page = await site.open(`runs/${await site.run('Write')}`);
  const view = page.getByRole('region');
  const isAtEnd = () => view.evaluate((it) => it.scrollHeight - it.scrollTop - it.clientHeight < 2);
  await page.getByText('first', { exact: true }).waitFor();
  await expect.poll(isAtEnd).toBe(true);
  await view.press('Home');
  await expect.poll(() => view.evaluate((it) => it.scrollTop)).toBe(0);
  middle.open();
  await page.getByText('second').waitFor();
  expect(await view.evaluate((it) => it.scrollTop)).toBe(0);
  await button(page, 'Latest').click();
  end.open();
  await page.getByText('third').waitFor();
  await expect.poll(isAtEnd).toBe(true);
});

test('Stop reaches the model, and a queued message goes next', async () => {
  site.model.script(['Slow', gate()], ['Second answer']);
  const page = await site.open(`sessions/${await site.chat('First')}`);
  await expectTexts(answers(page), ['Slow']);
  const { closed } = site.model.requests.at(-1);
  await messageBox(page).fill('Second');
  await button(page, 'Queue').click();
  await expectTexts(waiting(page), ['QueuedSecond']);
  await button(page, 'Stop').click();
  expect(await closed).toBe(false);
  await page.getByText('The run was stopped.').waitFor();
  await expectTexts(answers(page), ['Slow', 'Second answer']);
});

test('Stop outlasts a restart, and spares the queued turn', async () => {
  site.model.script([bash('echo wait')], ['Second answer']);
  const id = await site.chat('First');
  await site.post(`sessions/${id}/messages`, { input: 'Second' });
  const page = await site.open(`sessions/${id}`);
  await button(page, 'Approve').waitFor();
  await site.server.stop();
  await Promise.all([
    page.waitForEvent('requestfailed', (request) => request.url().endsWith('/cancel')),
    button(page, 'Stop').click(),
  ]);
  await site.server.start();
  await page.getByText('The run was stopped.').waitFor();
  await expectTexts(answers(page), ['Second answer']);
});

test.each(['sessions', 'runs'])('the main box answers a lone question in %s', async (kind) => {
  site.model.script([{ call: 'ask_user', args: { question: 'Which branch?' } }], ['Thanks.']);
  const page = await site.open(`${kind}/${await (kind === 'runs' ? site.run : site.chat)('Go')}`);
  await page.getByLabel('Reply to the question').waitFor();
  await say(page, 'main');
  await expectTexts(answers(page), ['Thanks.']);
  expect(toolResult()).toBe('main');
});

test('a crash shows as a lost connection, keeps the draft, and voids the cut answer', async () => {
  site.model.script(['Cut', gate()], ['Whole']);
  const page = await site.open(`sessions/${await site.chat('Go')}`);
  await expectTexts(answers(page), ['Cut']);
  await site.server.stop();
  await expectTexts(connection(page), ['Reconnecting…']);
  await messageBox(page).fill('Unsent');
  await site.server.start();
  await expectTexts(answers(page), ['Whole']);
  await page.getByText('Resumed after a crash').waitFor();
  await expectTexts(connection(page), ['Live']);
  expect(await messageBox(page).inputValue()).toBe('Unsent');
});

test('the timeline has each step, tool and sub-agent, with tokens and cost', async () => {
  site.model.script(
    [{ call: 'researcher', args: { task: 'Read' } }],
    [{ call: 'read_file', args: { path: 'plan.txt' } }],
    ['Friday'],
    ['On ', 'Friday.'],
  );
  const page = await site.open(`runs/${await site.run('When?')}`);
  await page.getByRole('link', { name: 'Timeline' }).click();
  await page.reload();
  await page.getByText('Completed', { exact: true }).waitFor();
  const rows = await page
    .locator('.summary .row')
    .evaluateAll((all) =>
      all.map((row) => [...row.querySelectorAll('.name, .figure')].map((it) => it.textContent)),
    );
  const time = expect.stringMatching(/^[\d.]+ m?s$/);
  expect(rows).toEqual([
    ['User', '', '', ''],
    ['Step 1', time, '11 tokens', '$0.00045'],
    ['researcher', time, '22 tokens', '$0.0003'],
    ['Step 1', time, '11 tokens', '$0.00015'],
    ['read_file', time, '', ''],
    ['Step 2', time, '11 tokens', '$0.00015'],
    ['Step 2', time, '12 tokens', '$0.0006'],
  ]);
  await page.getByRole('button', { name: /^read_file/ }).click();
  await page.getByText('Ship on Friday.').waitFor();
});

test('on a phone, lists lead to a failed run and its session, which can be deleted', async () => {
  site.model.script(
    [`${'wide'.repeat(99)}\n\n\`\`\`\n${'-'.repeat(300)}`],
    [{ status: 400, message: 'No such model' }],
  );
  const id = await site.chat('Doomed');
  await site.post(`sessions/${id}/messages`, { input: 'Doomed again' });
  const page = await site.open('', { viewport: { width: 360, height: 640 } });
  await button(page, 'Open the menu').click();
  await page.getByRole('link', { name: 'Runs' }).click();
  await button(page, 'Filters').click();
  await page.getByLabel('Filter by status').selectOption('failed');
  await page.reload();
  await expectTexts(page.getByRole('table').getByRole('link'), ['Doomed again']);
  await page.getByRole('link', { name: 'Doomed again' }).click();
  await page.getByRole('alert').getByText('No such model').waitFor();
  await page.getByRole('link', { name: 'Open the chat' }).click();
  await page.getByText('widewide').waitFor();
  expect(await page.getByRole('region').evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);

  await button(page, 'Chat options').click();
  await page.getByRole('menuitem', { name: 'Delete…' }).click();
  await button(page, 'Delete').click();
  await page.getByRole('heading', { name: 'New chat' }).waitFor();
  await page.goBack();
  await page.getByText('There is no such session').waitFor();
});

test('a list narrows to one user, whose attached text shows as text', async () => {
  site.model.respond = () => ['Read.'];
  const user = '<b>ann</b>';
  const { files, sessions } = new Runstream({ baseUrl: site.server.url });
  const { id } = await sessions.create({ agent: 'researcher', user });
  const upload = await files.upload(new File(['<i>Milk</i>'], 'list.txt'), { user });
  await sessions.update(id, { title: 'Shopping' });
  await (await sessions.stream(id, { message: 'Buy', files: [upload] })).wait();
  await sessions.create({ agent: 'researcher', user: 'bo' });

  const page = await site.open('sessions');
  await page.getByRole('link', { name: user, exact: true }).click();
  await expectTexts(page.locator('td.title'), ['Shopping']);
  expect(await page.getByLabel('Filter by user').inputValue()).toBe(user);
  await page.locator('td.title a').click();
  await button(page, 'list.txt').click();
  expect(await page.locator('.bubble pre').textContent()).toContain('<i>Milk</i>');
});
