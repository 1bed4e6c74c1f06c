// Usage: npm run screenshot --workspace console [FOLDER]
//
// Makes docs/console.png from a run of the real server on a scripted model. With a folder, it
// instead puts every view there: light and dark, wide and at the width of a phone.

import { join, resolve } from 'node:path';
import { setTimeout as after } from 'node:timers/promises';

import { launchChromium } from '@runstream/testkit';

import { startSite } from '../test/site.js';
import { ROOT } from './bundle.js';
import { tourChats } from './tour-chats.js';
import { tourOperating } from './tour-operating.js';

const BROKEN = 'pub fn delay(attempt: u32) -> u64 {\n    500 << attempt\n}';
const FIXED = BROKEN.replace('<< attempt', '<< attempt.min(6)');
const files = {
  'retry.rs': `${BROKEN}\n`,
  'ci.log': 'test retry::caps_the_delay ... FAILED\nattempt to shift left with overflow\n',
};
const ANSWER = String.raw`The delay is $500 \cdot 2^n$ ms with **no upper bound**, so it overflows.`;
const call = (name, args) => ({ call: name, args });
const TURNS = [
  [
    500,
    { reasoning: 'The log should name the test.' },
    'I will start with the log.',
    call('read_file', { path: 'ci.log' }),
  ],
  [
    400,
    call('researcher', { task: 'Find where the delay is computed' }),
    call('bash', { command: 'sleep 0.9' }),
  ],
  [350, call('grep', { pattern: 'fn delay' }), call('read_file', { path: 'retry.rs' })],
  [450, 'It is computed in `retry.rs`, on line 2.'],
  [200, { cut: true }],
  [700, ANSWER, call('edit_file', { path: 'retry.rs', old_text: BROKEN, new_text: FIXED })],
  [400, 'Done. The delay now stops growing at 32 seconds.'],
];

const folder = process.argv[2] && resolve(process.env.INIT_CWD ?? '.', process.argv[2]);
const site = await startSite({ files, apiKey: 'key-for-screenshots' });
const browser = await launchChromium();
try {
  const page = await browser.newPage({ viewport: { width: 1180, height: 680 } });
  const button = (name) => page.getByRole('button', { name, exact: true });
  const shoot = async (name) => {
    if (!folder) return;
    const looks = [
      ['phone-dark', 390, 'dark'],
      ['phone', 390, 'light'],
      ['dark', 1180, 'dark'],
      ['light', 1180, 'light'],
    ];
    for (const [look, width, colorScheme] of looks) {
      await page.setViewportSize({ width, height: 680 });
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: join(folder, `${name}-${look}.png`) });
    }
  };

  await page.goto(site.url);
  await page.getByLabel('API key').fill(site.server.apiKey);
  await shoot('sign-in');
  for (const title of ['Summarise the open pull requests', 'Which tests are slowest?']) {
    await site.chat(title, 'researcher');
  }
  await button('Sign in').click();
  await page.getByLabel('Message default').fill('Why does CI fail? Fix it if you can.');
  await shoot('new-chat');

  while (site.model.requests.length < 2) await after(50);
  const turns = [...TURNS];
  site.model.respond = () => turns.shift().map((it) => (typeof it === 'number' ? after(it) : it));
  await button('Send').click();
  await button('Approve').waitFor();
  await shoot('approval');
  await button('Approve').click();
  await page.getByLabel('Copy the answer').waitFor();
  await page.setViewportSize({ width: 1180, height: 800 });
  await page.mouse.move(0, 0);
  if (!folder) await page.screenshot({ path: join(ROOT, 'docs/console.png') });
  await shoot('chat');
  await page.getByRole('link', { name: 'Timeline' }).click();
  await page.getByText('Completed', { exact: true }).waitFor();
  await page.getByRole('button', { name: /^grep/ }).click();
  await shoot('timeline');
  if (folder) await tourOperating({ site, page, button, shoot });
  if (folder) await tourChats({ site, page, button, shoot });
} finally {
  await browser.close();
  await site.close();
}
