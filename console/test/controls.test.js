import { gate, lastText } from '@runstream/testkit';
import { expect } from 'vitest';

import {
  answers,
  bash,
  button,
  expectAccessible,
  expectTexts,
  isFirefox,
  messageBox,
  say,
  suite,
  test,
} from './suite.js';

const site = suite();
const waiting = (page) => page.getByRole('list', { name: 'Waiting messages' }).locator('li');
const get = async (path) => (await fetch(`${site.server.url}/v1/${path}`)).json();

/** A double click, between whose clicks the page has had time to change. */
async function clickTwice(page, target, changed) {
  await target.hover();
  for (const clickCount of [1, 2]) {
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
    if (clickCount === 1) await changed();
  }
}

test('steering that Stop cuts off stays in the history, until its turn is regenerated', async () => {
  site.model.script(['Slow', gate()], ['Faster, then.'], ['Afresh.']);
  const page = await site.open(`sessions/${await site.chat('Go')}`);
  await expectTexts(answers(page), ['Slow']);
  await say(page, 'Faster');
  await expectTexts(waiting(page), ['Steering, at the next stepFaster']);
  await button(page, 'Stop').click();
  await expectTexts(page.locator('.bubble'), ['Go', 'Steering, not answered in this runFaster']);
  const notice = page.getByText('The model will see this with your next message.');
  await notice.waitFor();
  await button(page, 'Send it now').click();
  await expectTexts(answers(page), ['Slow', 'Faster, then.']);
  expect(lastText(site.model.requests.at(-1))).toBe('Faster\n\nContinue.');
  await expectTexts(page.locator('.bubble .label'), ['Steering, carried over to the next turn']);
  expect(await notice.count()).toBe(0);

  await button(page, 'Regenerate').first().click();
  await expectTexts(answers(page), ['Afresh.']);
  expect(JSON.stringify(site.model.requests.at(-1).messages)).not.toContain('Faster');
});

test('a double click on Queue or Stop acts once, and what waits stays in view', async () => {
  const end = gate();
  site.model.script(['line\n\n'.repeat(60), gate()], ['Second answer', end]);
  const id = await site.chat('First');
  const page = await site.open(`sessions/${id}`);
  await answers(page).waitFor();
  await messageBox(page).fill('Second');
  await button(page, 'Queue').dblclick();
  await page.getByRole('region').press('Home');
  await expectTexts(waiting(page), ['QueuedSecond']);
  const { y, height } = await waiting(page).boundingBox();
  expect(y > 0 && y + height < page.viewportSize().height).toBe(true);
  await expectAccessible(page);

  const isStopped = () => page.getByText('The run was stopped.').waitFor();
  // Firefox counts clicks by the time between them, and Chromium takes the driver's count.
  if (isFirefox) await button(page, 'Stop').dblclick();
  else await clickTwice(page, button(page, 'Stop'), isStopped);
  await page.getByText('Second answer').waitFor();
  end.open();
  const statuses = async () => (await get(`runs?session_id=${id}`)).data.map((run) => run.status);
  await expect.poll(statuses).toEqual(['completed', 'cancelled']);
});

test('a run’s own page shows what waits for it after a reload, and can withdraw it', async () => {
  site.model.script(['Slow', gate()]);
  const id = await site.chat('First');
  const queued = await site.post(`sessions/${id}/messages`, { input: 'Second' });
  const page = await site.open(`runs/${queued.id}`);
  await expectTexts(waiting(page), ['QueuedSecond']);
  await button(page, 'Withdraw').click();
  await expect.poll(async () => (await get(`runs/${queued.id}`)).withdrawn).toBe(true);

  await page.goto(`${site.url}/#/runs/${queued.parent}`);
  await expectTexts(answers(page), ['Slow']);
  await say(page, 'Faster');
  await waiting(page).waitFor();
  await page.reload();
  await expectTexts(waiting(page), ['Steering, at the next stepFaster']);
  await button(page, 'Withdraw').click();
  await expectTexts(waiting(page), []);
  await button(page, 'Stop').click();
});

test('what is typed while the first message is sent is kept, with the focus', async () => {
  site.model.script(['Hello.']);
  const page = await site.open('');
  const held = gate();
  await page.route('**/messages', (route) => held.then(() => route.continue()));
  await say(page, 'First');
  await page.keyboard.type('And th');
  held.open();
  await expectTexts(answers(page), ['Hello.']);
  await page.keyboard.type('en');
  expect(await messageBox(page).inputValue()).toBe('And then');
  await page.getByRole('link', { name: 'New chat' }).click();
  await page.getByRole('heading', { name: 'New chat' }).waitFor();
  expect(await messageBox(page).inputValue()).toBe('');
});

test('a message to a server that is down says that it is sending, and is never lost', async () => {
  site.model.respond = (request) => [`Got ${lastText(request)}`];
  const page = await site.open(`sessions/${await site.chat('one')}`);
  await button(page, 'Regenerate').waitFor();
  await site.server.stop();
  await say(page, 'two');
  await expectTexts(page.getByRole('status', { name: 'Sending' }), [' Sending…two']);
  expect(await button(page, 'Stop').count()).toBe(0);
  await site.server.start();
  await expectTexts(answers(page), ['Got one', 'Got two']);

  const held = gate();
  await page.route('**/messages', (route) => held.then(() => route.fulfill({ status: 400 })), {
    times: 1,
  });
  await say(page, 'three');
  await page.getByRole('link', { name: 'New chat' }).click();
  await page.getByRole('heading', { name: 'New chat' }).waitFor();
  await page.goBack();
  await page.getByText('Sending…').waitFor();
  held.open();
  await page.getByText('Not sent').waitFor();
  expect(await messageBox(page).inputValue()).toBe('three');

  await page.route('**/messages', () => undefined);
  await say(page, 'three');
  await page.getByText('Sending…').waitFor();
  await page.reload();
  await expect.poll(() => messageBox(page).inputValue()).toBe('three');
});

test('edited arguments outlast a reload, and are given back if the call is decided elsewhere', async () => {
  site.model.script([bash('echo theirs')], ['Done.']);
  const id = await site.chat('Echo');
  const page = await site.open(`sessions/${id}`);
  const editor = page.getByLabel('Arguments, as JSON');
  await button(page, 'Edit…').click();
  expect(await editor.evaluate((it) => it.spellcheck)).toBe(false);
  await editor.fill('{');
  await button(page, 'Approve with these').click();
  await page.getByRole('alert').waitFor();
  await editor.fill('{"command": "echo ours"}');
  await expectTexts(page.getByRole('alert'), []);
  await page.reload();
  await expect.poll(() => editor.inputValue()).toBe('{"command": "echo ours"}');
  await expectTexts(page.getByRole('alert'), []);

  const [{ id: run, pending }] = (await get(`runs?session_id=${id}`)).data;
  await site.post(`runs/${run}/resume`, {
    decisions: [{ call_id: pending[0].call_id, action: 'approve' }],
  });
  const notice = 'bash was decided elsewhere, so your edit was not used.{"command": "echo ours"}';
  await expectTexts(page.getByRole('alert'), [notice]);
  await button(page, 'Dismiss').click();
  await expectTexts(page.getByRole('alert'), []);
});

test('the sidebar marks the chats that wait, and a decision returns the focus to the box', async () => {
  const later = gate();
  site.model.respond = (request) => {
    if (request.messages.at(-1).role === 'tool') return ['Done.'];
    return lastText(request) === 'Here' ? [bash('exit 3')] : [later, bash('echo')];
  };
  const there = await site.chat('There');
  const page = await site.open(`sessions/${await site.chat('Here')}`);
  const marked = page
    .getByRole('navigation', { name: 'Chats' })
    .getByRole('link', { name: /Needs input/ });
  await expectTexts(marked, ['HereNeeds input']);
  const inbox = page.getByRole('link', { name: /^Inbox/ });
  await expectTexts(inbox, [' Inbox1 waiting']);
  later.open();
  await button(page, 'Approve').press('Enter');
  await page.locator('.composer textarea:focus').waitFor();
  await expectTexts(page.locator('.call.failed .figure'), ['exit status 3']);
  expect(await page.locator('.call .icon-check').count()).toBe(0);
  await expectTexts(marked, ['ThereNeeds input']);
  await site.post(`sessions/${there}/cancel`);
});

test.skipIf(isFirefox)(
  'by touch, Enter makes a line, a double tap acts once, and edits are in view',
  async () => {
    const end = gate();
    site.model.script(['Slow', gate()], ['Next', end]);
    const phone = { viewport: { width: 360, height: 640 }, isMobile: true, hasTouch: true };
    const page = await site.open('', phone);
    await messageBox(page).fill('One');
    await page.keyboard.type('\nTwo');
    await button(page, 'Send').tap();
    await expectTexts(page.locator('.bubble'), ['One\nTwo']);
    const opacity = (it) => getComputedStyle(it).opacity;
    expect(await page.locator('.said .actions').evaluate(opacity)).toBe('1');

    // Safari gives each of two taps the count 1.
    const heard = await button(page, 'Edit the message').evaluate((target) => {
      let clicks = 0;
      target.addEventListener('click', () => clicks++);
      const tap = () => new MouseEvent('click', { bubbles: true, cancelable: true, detail: 1 });
      for (const event of [tap(), tap()]) target.dispatchEvent(event);
      return clicks;
    });
    expect(heard).toBe(1);
    await button(page, 'Send the edit').tap();
    await expectTexts(answers(page), ['Next']);
    end.open();
    await button(page, 'Open the menu').tap();
    await page
      .getByRole('dialog')
      .getByRole('button', { name: /^Options for One/ })
      .tap();
    await page.getByRole('menuitem', { name: 'Rename…' }).tap();
    await page.getByLabel('Title').fill('Counting');
    await button(page, 'Rename').tap();
    await page.getByRole('dialog').getByRole('link', { name: 'Counting' }).waitFor();
  },
);
