import { gate, lastText } from '@runstream/testkit';
import { expect } from 'vitest';

import {
  answers,
  button,
  expectAccessible,
  expectTexts,
  messageBox,
  say,
  suite,
  test,
} from './suite.js';

const site = suite();
const bubbles = (page) => page.locator('.bubble');
const versions = (page) => page.getByRole('group', { name: 'Versions' });
const chats = (page) => page.getByRole('navigation', { name: 'Chats' }).getByRole('link');
const isFocused = (locator) => locator.evaluate((it) => it === document.activeElement);
/** What the model was last given, without its instructions. */
const history = () =>
  site.model.requests
    .at(-1)
    .messages.flatMap(({ role, content }) => (role === 'system' ? [] : content));

test('a message is edited, its answer regenerated, and the versions stepped through by keyboard', async () => {
  site.model.script(['Oslo it is.'], ['A museum.'], ['Bergen it is.'], ['Bergen, then.']);
  const page = await site.open(`sessions/${await site.chat('Oslo')}`);
  await button(page, 'Regenerate').waitFor();
  await say(page, 'More');
  await expectTexts(answers(page), ['Oslo it is.', 'A museum.']);

  const [edit, editor] = [
    button(page, 'Edit the message').first(),
    page.getByLabel('Edited message'),
  ];
  await edit.press('Enter');
  await editor.press('Escape');
  expect(await isFocused(edit)).toBe(true);
  await page.keyboard.press('Enter');
  await editor.fill('Bergen');
  await page.reload();
  await expect.poll(() => editor.inputValue()).toBe('Bergen');
  await expectAccessible(page);
  await editor.press('Enter');
  await expectTexts(answers(page), ['Bergen it is.']);
  expect(history()).toEqual(['Bergen']);

  await button(page, 'Regenerate').dblclick();
  await expectTexts(answers(page), ['Bergen, then.']);
  await expectTexts(versions(page), ['3 / 3']);
  await button(page, 'Previous version').press('Enter');
  await expectTexts(answers(page), ['Bergen it is.']);
  await page.keyboard.press('Enter');
  await expectTexts(bubbles(page), ['Oslo', 'More']);
  await expectTexts(versions(page), ['1 / 3']);
  expect(await isFocused(button(page, 'Previous version'))).toBe(true);

  // A search opens a branch that has its words, and stays on one that has them already.
  for (const [words, answer] of [
    ['bergen then', 'Bergen, then.'],
    ['museum', 'A museum.'],
  ]) {
    await page.getByLabel('Search chats').fill(words);
    await chats(page).click();
    await expectTexts(answers(page).last(), [answer]);
    await expect.poll(() => page.url()).not.toContain('?');
  }
  await button(page, 'Next version').click();
  await expectTexts(versions(page), ['2 / 3']);
  await page.getByLabel('Search chats').fill('bergen');
  await chats(page).click();
  await expect.poll(() => page.url()).not.toContain('?');
  await expectTexts(versions(page), ['2 / 3']);
});

test("finding a user's chat does not change the branch that the user sees", async () => {
  site.model.script(['One.'], ['Two.']);
  const { id } = await site.post('sessions', { agent: 'default', user: 'ada' });
  await site.post(`sessions/${id}/messages`, { input: 'Cherries' });
  const page = await site.open(`sessions/${id}`);
  await expectTexts(answers(page), ['One.']);
  await site.post(`sessions/${id}/messages`, { input: 'Plums', parent: null });
  await expectTexts(answers(page), ['Two.']);

  const found = await site.open(`sessions/${id}?q=cherries`);
  await expect.poll(() => found.url()).not.toContain('?');
  const session = await fetch(`${site.url}/v1/sessions/${id}/messages`);
  expect(await session.text()).toContain('Plums');
});

test('an edit stops the answer under way, and a run on another branch can be returned to', async () => {
  const end = gate();
  site.model.script(['Slow', gate()], ['Later', end]);
  const page = await site.open(`sessions/${await site.chat('First')}`);
  await expectTexts(answers(page), ['Slow']);
  const { closed } = site.model.requests.at(-1);
  await button(page, 'Edit the message').click();
  await page.getByLabel('Edited message').fill('Second');
  await button(page, 'Send the edit').click();
  await expectTexts(answers(page), ['Later']);
  expect(await closed).toBe(false);

  await button(page, 'Previous version').click();
  await page.getByText('The run was stopped.').waitFor();
  await button(page, 'Show it').click();
  await expectTexts(answers(page), ['Later']);
  end.open();
});

test.each(['sessions', 'runs'])('a failure is named and can be tried again in %s', async (kind) => {
  site.model.script([{ status: 401, message: 'Bad key' }], ['Better.']);
  const page = await site.open(`${kind}/${await (kind === 'runs' ? site.run : site.chat)('Go')}`);
  await expectTexts(page.getByRole('alert').locator('strong'), [
    'The provider did not accept the key',
  ]);
  await button(page, 'Try again').click();
  await expectTexts(answers(page), ['Better.']);
  await expectTexts(bubbles(page), ['Go']);
});

test('an answer that is empty, or cut short by the step limit, says so and offers a way on', async () => {
  const grep = { call: 'grep', args: { pattern: 'x' } };
  site.model.respond = (request) => (JSON.stringify(request).includes('Continue.') ? [] : [grep]);
  const { id } = await site.post('sessions', { agent: 'default' });
  await site.post(`sessions/${id}/messages`, { input: 'Search', options: { max_steps: 1 } });
  const page = await site.open(`sessions/${id}`);
  await page.getByText('The run reached its step limit before it had finished.').waitFor();
  await button(page, 'Continue').click();
  await page
    .getByText(/without an answer|gave an empty answer/)
    .first()
    .waitFor();
  site.model.script(['Found.']);
  await button(page, 'Try again').click();
  await expectTexts(answers(page).last(), ['Found.']);
});

test('chats are renamed, forked, searched and deleted', async () => {
  site.model.respond = (request) => [`About ${lastText(request)}, and puffins.`];
  const id = await site.chat('Lofoten');
  await site.post(`sessions/${id}/messages`, { input: 'ferries' });
  const page = await site.open(`sessions/${id}`);
  await button(page, 'Regenerate').nth(1).waitFor();
  await button(page, 'Chat options').press('Enter');
  await expectAccessible(page);
  await page.keyboard.press('Enter');
  await page.locator('dialog input:focus').waitFor();
  await page.keyboard.type('<b>North</b>\n');
  await expectTexts(page.getByRole('heading', { level: 1 }), ['<b>North</b>']);
  await expectTexts(chats(page).first(), ['<b>North</b>']);

  await button(page, 'Fork from here').first().click();
  await expectTexts(bubbles(page), ['Lofoten']);
  expect(page.url()).not.toContain(id);
  await say(page, 'hikes');
  await expectTexts(answers(page).last(), ['About hikes, and puffins.']);
  expect(history()).not.toContain('ferries');

  const search = page.getByLabel('Search chats');
  await search.fill('nort');
  await expectTexts(chats(page), ['<b>North</b> (fork)', '<b>North</b>']);
  await search.fill('walruses');
  await page.getByText('No chat has these words').waitFor();
  await search.fill('ferries puffins');
  await expect
    .poll(() => chats(page).evaluateAll((all) => all.map((a) => a.hash)))
    .toEqual([`#/sessions/${id}?q=ferries+puffins`]);
  await button(page, 'Options for <b>North</b>').press('Enter');
  await page.keyboard.press('ArrowUp');
  await page.keyboard.press('Enter');
  await button(page, 'Delete').click();
  await page.getByText('No chat has these words').waitFor();
  await expectTexts(bubbles(page), ['Lofoten', 'hikes']);
  expect(await messageBox(page).count()).toBe(1);
});
