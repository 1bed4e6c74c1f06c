import { findMcpFile, lastText, startShop } from '@runstream/testkit';
import { afterAll, describe, expect } from 'vitest';

import { button, expectAccessible, suite, test } from './suite.js';

const shop = findMcpFile('shop.mjs') && (await startShop({ oauth: true }));

describe.skipIf(!shop)("an MCP server's requests", () => {
  const more = `
[agents.clerk]
model = "mock:small"
mcp = ["shop"]
allow = ["*"]

[mcp.shop]
url = "${shop?.url}"`;
  const site = suite({ more });
  afterAll(() => shop.close());
  const lastResult = () => JSON.parse(lastText(site.model.requests.at(-1), 'tool'));

  test('a sign-in, a form and a page are answered in the chat', async () => {
    const calls = ['ship', 'ship', 'pay', 'pay'].map((name) => [{ call: `shop__${name}` }]);
    site.model.script(...calls, ['All done']);
    const page = await site.open(`sessions/${await site.chat('Go', 'clerk')}`);
    const nextResult = async (count) => {
      await expect.poll(() => site.model.requests.length).toBeGreaterThan(count);
      return lastResult();
    };

    const opening = page.context().waitForEvent('page');
    await page.getByRole('link', { name: /^Sign in at 127\.0\.0\.1/ }).click();
    await (await opening).getByText('You can close this page').waitFor();

    const form = page.getByRole('form', { name: 'shop__ship asks' });
    await form.getByText('shop: Where to? <b>Now</b>').waitFor();
    expect(await form.getByLabel('Boxes').inputValue()).toBe('1');
    await expectAccessible(page);
    await form.getByLabel('Name').fill('A');
    await button(form, 'Accept').click();
    await form.getByText('does not fit its form').waitFor();
    await form.getByLabel('Name').fill('Ada');
    await form.getByLabel('Boxes').press('ArrowUp');
    await form.getByLabel('Gift').selectOption('No');
    await form.getByLabel('Speed').selectOption('By air');
    await form.getByLabel('bow').check();
    await button(form, 'Accept').click();
    const content = { name: 'Ada', boxes: 2, gift: false, speed: 'fast', extras: ['bow'] };
    expect(await nextResult(1)).toEqual({ action: 'accept', content });

    await expect.poll(() => form.getByLabel('Name').inputValue()).toBe('');
    await button(form, 'Dismiss').click();
    expect(await nextResult(2)).toEqual({ action: 'cancel' });

    const link = page.getByRole('link', { name: 'Open pay.invalid' });
    expect(await link.getAttribute('href')).toBe('https://pay.invalid/1');
    await button(page, 'I have done it').click();
    expect(await nextResult(3)).toEqual({ action: 'accept' });
    await page.locator('button[aria-disabled=false]', { hasText: 'I have done it' }).waitFor();
    await button(page, 'Decline').click();
    await page.getByText('All done').waitFor();
    expect(lastResult()).toEqual({ action: 'decline' });
  });
});
