// The pages for operating, in the states that the screenshots show.

import { lastText } from '@runstream/testkit';

const bash = (command) => ({ call: 'bash', args: { command } });
const REPLIES = {
  'Publish version 2.1': ['The tests pass, so I will publish.', bash('cargo publish')],
  'Tidy the old branches': [{ call: 'ask_user', args: { question: 'May I delete `spike`?' } }],
  'Free some disk space': ['The build folder is the largest.', bash('rm -r target')],
  'Translate the release notes': [{ status: 401, message: 'The key has expired.' }],
};

/** It begins on a timeline. */
export async function tourOperating({ site, page, button, shoot }) {
  const visit = (name) => page.getByRole('link', { name }).first().click();
  await visit('Model input');
  await page.getByLabel('Step', { exact: true }).selectOption('Step 2');
  await page.getByText('Result of').waitFor();
  await shoot('model-input');

  site.model.respond = (request) =>
    request.messages.at(-1).role === 'tool' ? ['I left it.'] : REPLIES[lastText(request)];
  for (const [index, input] of Object.keys(REPLIES).entries()) {
    const { id } = await site.post('sessions', {
      agent: 'default',
      user: ['ada', 'bo'][index % 2],
    });
    await site.post(`sessions/${id}/messages`, { input });
  }
  await visit(/^Inbox/);
  await button('Approve').nth(1).waitFor();
  await shoot('inbox');
  await button('Deny…').first().click();
  await button('Deny').click();
  await page.getByText('Completed').waitFor();
  await shoot('inbox-decided');

  for (const list of ['Runs', 'Sessions']) {
    await visit(list);
    await page.getByRole('table', { name: list }).waitFor();
    await shoot(list.toLowerCase());
  }
  await visit('Usage');
  await page.getByRole('table').waitFor();
  await shoot('usage');
}
