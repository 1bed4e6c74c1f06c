import { gate } from '@runstream/testkit';
import { expect } from 'vitest';

import { button, expectTexts, suite, test } from './suite.js';

const site = suite({ files: { 'a.txt': 'a' } });

const STEPS = 90;
const DELTAS = 100_000;
const MOST_ELEMENTS = 5000;

test('a run of over 100,000 events keeps the page small and working', async () => {
  const [start, middle] = [gate(), gate()];
  const steps = Array.from({ length: STEPS }, (_, n) => [
    `Note ${n}.`,
    { call: 'read_file', args: { path: 'a.txt' } },
  ]);
  const words = Array.from({ length: DELTAS }, (_, n) => (n % 10 ? ` w${n}` : `\n\n**w${n}**`));
  const half = DELTAS / 2;
  const answer = [...words.slice(0, half), middle, ...words.slice(half), gate()];
  site.model.script([start, ...steps[0]], ...steps.slice(1), answer);
  const id = await site.run('Write a lot');
  const page = await site.open(`runs/${id}`);
  const expectSmall = async () => {
    const elements = await page.evaluate(() => document.querySelectorAll('*').length);
    expect(elements).toBeLessThan(MOST_ELEMENTS);
  };
  const paragraph = (n) =>
    page
      .locator('.answer p')
      .last()
      .filter({ hasText: `w${n}` });
  await page.getByText('Waiting for the model').waitFor();
  start.open();
  await paragraph(half - 1).waitFor();
  await expectSmall();

  middle.open();
  await page.getByRole('textbox').pressSequentially('Still here');
  expect(await page.getByRole('textbox').inputValue()).toBe('Still here');
  await paragraph(DELTAS - 1).waitFor();
  await expectSmall();
  await button(page, 'Stop').click();
  await page.getByText('The run was stopped.').waitFor();
  const { last_seq } = await (await fetch(`${site.url}/v1/runs/${id}`)).json();
  expect(last_seq).toBeGreaterThan(100_000);
  expect(await button(page, 'Latest').count()).toBe(0);

  await page.reload();
  await paragraph(DELTAS - 1).waitFor();
  await page.getByText('w0 w1 w2 ').waitFor();
  await button(page.locator('.answer'), 'Go to the start').click();
  await page.getByText('w5000 w5001 ').waitFor();
  await expectSmall();
  await button(page, 'Go to the start').click();
  await page.getByText('Note 0.').waitFor();
  await expectSmall();

  await page.getByRole('link', { name: 'Timeline' }).click();
  await expectTexts(page.locator('.row .name').last(), [`Step ${STEPS + 1}`]);
  expect(await page.locator('.row').count()).toBeLessThan(STEPS);
  await page.getByRole('button', { name: /^Show earlier/ }).click();
  await page.getByRole('button', { name: /^Step 30 / }).click();
  await page.getByText('Note 29.').waitFor();
  await expectSmall();
});
