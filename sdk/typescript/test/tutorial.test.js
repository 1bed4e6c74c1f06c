// Follows docs/tutorial.md block by block, but for the two that install things.

import { mkdir, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

import {
  findChromium,
  findRunstream,
  gate,
  launchChromium,
  listen,
  samplesOf,
  startModel,
  startShell,
} from '@runstream/testkit';
import { expect, onTestFinished, test } from 'vitest';

async function freeAddress() {
  const { url, close } = await listen(createServer());
  await close();
  return new URL(url);
}

test.skipIf(!findRunstream() || !findChromium())(
  'the tutorial works from top to bottom',
  async () => {
    const cwd = await mkdtemp(join(tmpdir(), 'runstream-tutorial-'));
    const [model, browser] = await Promise.all([startModel(), launchChromium()]);
    const [server, backend] = await Promise.all([freeAddress(), freeAddress()]);
    await mkdir(join(cwd, 'bin'));
    await symlink(findRunstream(), join(cwd, 'bin/runstream'));
    await symlink(
      fileURLToPath(new URL('../../../node_modules', import.meta.url)),
      join(cwd, 'node_modules'),
    );
    const env = {
      PATH: `${cwd}/bin:${process.env.PATH}`,
      RUNSTREAM_LISTEN: server.host,
      RUNSTREAM_MODEL: 'openai-chat:m',
      OPENAI_BASE_URL: model.url,
    };
    const shell = startShell({ cwd, env });
    onTestFinished(async () => {
      shell.close();
      await Promise.all([
        browser.close(),
        model.close(),
        rm(cwd, { recursive: true, maxRetries: 3 }),
      ]);
    });

    const blocks = samplesOf('tutorial.md', 'sh|toml|jsx?')
      .filter((block) => !/^(cargo|npm) /m.test(block))
      .map((block) =>
        block.replace(/7373|3000/g, (port) => (port === '7373' ? server : backend).port),
      );
    const type = () => shell.run(blocks.shift());
    const save = (block = blocks.shift()) =>
      writeFile(join(cwd, block.match(/^\S+ (\S+)/)[1]), block);

    // 1. Run an agent
    const read = [{ call: 'read_file', args: { path: 'plan.txt' } }];
    model.script(read, ['On Friday.'], read, ['On Friday.']);
    expect(await type()).toBe('On Friday.');
    expect(await type()).toBe(samplesOf('tutorial.md', 'text')[0]);

    // 2. Lose the connection, and keep the answer
    model.script(['Once ', 'upon ', 'a time.']);
    await save();
    expect(await type()).toContain('"name":"default"');
    const rest = await type();
    expect(rest).toContain('"output":"Once upon a time."');
    expect(rest).not.toContain('run_started');

    // 3. Hold a conversation
    model.script(['Hello.'], ['Ada.']);
    expect(await type()).toContain(
      'user: My name is Ada.\nassistant: Hello.\nuser: What is my name?\nassistant: Ada.',
    );

    // 4. Build a chat that survives a refresh
    const middle = gate();
    model.script(['Once', middle, ' more', gate()], ['Short.']);
    for (let files = 0; files < 3; files++) await save();
    await type();
    const context = await browser.newContext();
    const [page, other] = [await context.newPage(), await context.newPage()];
    await expect.poll(() => page.goto(backend.href), { timeout: 15_000 }).toBeTruthy();
    await other.goto(backend.href);
    const shows = async (...lines) => {
      for (const tab of [page, other]) {
        const texts = () => tab.locator('p, output').allInnerTexts();
        const trimmed = async () => (await texts()).map((text) => text.trim());
        await expect.poll(trimmed, { timeout: 30_000 }).toEqual(lines);
      }
    };
    const say = async (text) => {
      await page.getByLabel('Message').fill(text);
      await page.keyboard.press('Enter');
    };
    const press = (name) => page.getByRole('button', { name }).first().click();
    await say('A story');
    await shows('A story', 'Once');
    await page.reload();
    middle.open();
    await say('Shorter');
    await shows('A story', 'Once more', 'Shorter');
    await press('Stop');
    await shows('A story', 'Once more', 'Shorter', 'Short.');

    // 5. Edit a message, and regenerate an answer
    model.script(['Ha.'], ['Ho.']);
    await save();
    await Promise.all([page.reload(), other.reload()]);
    await shows('A story', 'Once more', '1 of 1', 'Shorter', 'Short.', '1 of 1');
    page.once('dialog', (dialog) => dialog.accept('A joke'));
    await press('Edit');
    await shows('A joke', 'Ha.', '2 of 2');
    await press('Previous');
    await shows('A story', 'Once more', '1 of 2', 'Shorter', 'Short.', '1 of 1');
    await press('Next');
    await shows('A joke', 'Ha.', '2 of 2');
    await press('Regenerate');
    await shows('A joke', 'Ho.', '3 of 3');

    // 6. Deploy in the middle of an answer
    model.script(['Half', gate()], ['Whole.']);
    await say('Another');
    await shows('A joke', 'Ho.', '3 of 3', 'Another', 'Half', '1 of 1');
    await Promise.all([page.getByText('Reconnecting…').waitFor(), type()]);
    await shows('A joke', 'Ho.', '3 of 3', 'Another', 'Whole.', '1 of 1');
    await type();
    expect(blocks).toEqual([]);
  },
  180_000,
);
