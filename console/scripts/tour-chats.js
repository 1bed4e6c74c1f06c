// Takes a chat through each of its states, for `screenshot.js`.

import { gate } from '@runstream/testkit';

const LESSON = String.raw`## Solving it

For $ax^2 + bx + c = 0$, the roots are

$$
x = \frac{-b \pm \sqrt{b^2 - 4ac}}{2a}, \qquad f'(x) = \sum_{k=1}^{n} k a_k x^{k-1}
$$

- [x] Find the discriminant
- [ ] Check both roots

~~~python
def roots(a, b, c):
    d = (b**2 - 4 * a * c) ** 0.5  # may be complex
    return {"low": (-b - d) / (2 * a), "high": (-b + d) / (2 * a)}
~~~`;

const PLAN = {
  city: 'Bergen',
  rain: true,
  days: [
    { plan: 'Walk through Bryggen', km: 4 },
    { plan: 'Climb Fløyen', km: 7.5 },
  ],
};

export async function tourChats({ site, page, button, shoot }) {
  const box = page.locator('.composer textarea');
  const open = (id) => page.goto(`${site.url}/#/sessions/${id}`);
  const picture = await page.screenshot({ clip: { x: 0, y: 0, width: 248, height: 150 } });

  site.model.script(['Factor it.'], [LESSON]);
  await open(await site.chat('How do I solve a quadratic equation?'));
  await button('Regenerate').click();
  await button('Previous version').waitFor();
  await button('Copy the code').waitFor();
  await shoot('maths');
  await button('Edit the message').click();
  await shoot('edit');
  await button('Cancel').click();
  await button('Chat options').click();
  await shoot('menu');
  await page.getByRole('menuitem', { name: 'Rename…' }).click();
  await shoot('rename');
  await button('Cancel').click();

  const ask = { call: 'ask_user', args: { question: 'Which **page** do you mean?' } };
  site.model.script(
    [ask],
    [{ call: 'bash', args: { command: 'sleep 0; exit 3' } }],
    ['Let me look', gate()],
  );
  await page.locator('[type=file]').setInputFiles([
    { name: 'screen.png', mimeType: 'image/png', buffer: picture },
    { name: 'notes.txt', mimeType: 'text/plain', buffer: Buffer.from('The header jumps.') },
  ]);
  await box.fill('What is wrong here?');
  await page.getByText('17 bytes').waitFor();
  await shoot('attach');
  await button('Send').click();
  await page.getByLabel('Your answer').fill('The list of sessions');
  await shoot('question');
  await button('Answer').click();
  await button('Approve').click();
  await page.getByText('Let me look').waitFor();
  for (const [text, verb] of [
    ['Check the footer too', 'Steer'],
    ['Then write a test for it', 'Queue'],
  ]) {
    await box.fill(text);
    await button(verb).click();
    await page.locator('.tray').getByText(text).waitFor();
  }
  await box.fill('And');
  await shoot('waiting');
  site.model.script([{ status: 401, message: 'The key has expired.' }]);
  await button('Stop').click();
  await button('Try again').waitFor();
  await shoot('failure');

  const pages = [
    { url: 'https://www.yr.no/bergen', title: 'Bergen, the next ten days' },
    { url: 'https://www.met.no/warnings', title: 'Weather warnings for western Norway' },
  ];
  site.model.script([
    { search: 'Bergen weather this weekend', found: pages },
    { text: 'It will rain on Saturday, and clear up by **Sunday noon**.\n\n', cite: [pages[0]] },
    { text: 'There is a yellow warning for wind on the coast.', cite: pages },
    { image: picture.toString('base64') },
  ]);
  await open(await site.chat('What will the weather be in Bergen?'));
  await button('Generated image').waitFor();
  await shoot('sources');
  await button('Generated image').click();
  await shoot('picture');
  await button('Close').click();

  site.model.script([JSON.stringify(PLAN)]);
  const { id } = await site.post('sessions', { agent: 'default' });
  const options = { output_schema: { type: 'object' } };
  await site.post(`sessions/${id}/messages`, { input: 'Plan two days in Bergen', options });
  await open(id);
  await button('Copy the JSON').waitFor();
  await page.getByLabel('Search chats').fill('bergen');
  await shoot('structured');
}
