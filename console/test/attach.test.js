import { gate, lastText } from '@runstream/testkit';
import { expect } from 'vitest';

import {
  answers,
  button,
  expectAccessible,
  expectTexts,
  messageBox,
  PNG,
  say,
  suite,
  test,
} from './suite.js';

const site = suite({ more: '[server]\nmax_file_bytes = 100_000' });
const chips = (page) => page.getByRole('list', { name: 'Attachments' }).locator('li');
const given = () => JSON.stringify(site.model.requests.at(-1).messages.at(-1));

function pick(page, name, content, mimeType = 'text/plain') {
  return page
    .locator('[type=file]')
    .setInputFiles({ name, mimeType, buffer: Buffer.from(content) });
}

/** No driver can put a file on the clipboard or drag one in, so the page makes the event. */
function bring(page, type, name, text) {
  const dispatch = (box, [type, name, text]) => {
    const data = new DataTransfer();
    data.items.add(new File([text], name));
    const event = new Event(type, { bubbles: true, cancelable: true });
    box.dispatchEvent(Object.assign(event, { clipboardData: data, dataTransfer: data }));
  };
  return messageBox(page).evaluate(dispatch, [type, name, text]);
}

test('files are picked, pasted and dropped, outlast a reload, and stay with an edit', async () => {
  site.model.respond = () => ['Seen.'];
  const page = await site.open('');
  await pick(page, 'dot.png', Buffer.from(PNG, 'base64'), 'image/png');
  await chips(page).locator('canvas').waitFor();
  await bring(page, 'paste', 'pasted.txt', 'Milk');
  await bring(page, 'dragenter', 'dropped.txt', 'Eggs');
  await page.getByPlaceholder('Drop the files to attach them').waitFor();
  await bring(page, 'drop', 'dropped.txt', 'Eggs');
  await pick(page, 'mistake.txt', 'Secret');
  await button(page, 'Remove mistake.txt').click();
  const stored = ['dot.png70 bytes', 'pasted.txt4 bytes', 'dropped.txt4 bytes'];
  await expectTexts(chips(page), stored);
  await expectAccessible(page);
  await page.reload();
  await expectTexts(chips(page), stored);

  await button(page, 'Send').click();
  await expectTexts(answers(page), ['Seen.']);
  for (const content of [PNG, 'Milk', 'Eggs']) expect(given()).toContain(content);
  expect(given()).not.toContain('Secret');
  expect(await chips(page).count()).toBe(0);
  await button(page, 'dot.png').click();
  await page.getByRole('dialog').getByRole('link', { name: 'Save' }).waitFor();
  await page.keyboard.press('Escape');

  await button(page, 'Edit the message').click();
  await button(page, 'Remove pasted.txt').click();
  await page.keyboard.type('Look again\n');
  await expect.poll(given).toContain('Look again');
  for (const content of [PNG, 'Eggs']) expect(given()).toContain(content);
  expect(given()).not.toContain('Milk');
  await expectTexts(page.locator('.bubble'), ['Look againdropped.txt']);
});

test('a message waits for its upload, and a refused file keeps it in the box', async () => {
  site.model.respond = () => ['Seen.'];
  const { id } = await site.post('sessions', { agent: 'default' });
  const page = await site.open(`sessions/${id}`);
  await pick(page, 'film.bin', Buffer.alloc(100_001));
  await chips(page).getByText('at most 100000 bytes').waitFor();
  await say(page, 'See this');
  await page.getByText('Not sent').waitFor();
  expect(await messageBox(page).inputValue()).toBe('See this');
  await button(page, 'Remove film.bin').click();

  const held = gate();
  await page.route('**/v1/files?*', (route) => held.then(() => route.continue()));
  await pick(page, 'notes.txt', 'Milk');
  await page.getByRole('progressbar', { name: 'Uploading notes.txt' }).waitFor();
  await button(page, 'Send').click();
  await page.getByText('Sending…').waitFor();
  held.open();
  await expectTexts(answers(page), ['Seen.']);
  expect(lastText(site.model.requests.at(-1))).toMatch(/^See this[^]*Milk/);
});
