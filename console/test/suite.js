import {
  accessibilityFaults,
  findChromium,
  findFirefox,
  findRunstream,
  launchChromium,
  launchFirefox,
  newDatabase,
} from '@runstream/testkit';
import { afterAll, afterEach, beforeAll, expect, inject, test as base } from 'vitest';

import { startSite } from './site.js';

/** The pass in Firefox, whose server is on PostgreSQL. The other is in Chromium, on SQLite. */
export const isFirefox = Boolean(inject('isFirefox'));
const postgres = inject('postgres');
const canRun = Boolean(findRunstream() && (isFirefox ? postgres && findFirefox() : findChromium()));

export const test = base.skipIf(!canRun);

export const button = (scope, name) => scope.getByRole('button', { name, exact: true });

export const answers = (page) => page.locator('.answer');

export const messageBox = (page) => page.locator('.composer textarea');

/** Types a message and sends it, once the one before it has been sent. */
export async function say(page, text) {
  await messageBox(page).fill(text);
  await page.locator('.composer .primary[aria-disabled=false]').waitFor();
  await page.keyboard.press('Enter');
}

/** One pixel, in base64. */
export const PNG =
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==';

export const bash = (command) => ({ call: 'bash', args: { command } });

/** Waits until the texts of the matching elements are these. */
export function expectTexts(locator, texts) {
  return expect.poll(() => locator.allTextContents()).toEqual(texts);
}

/** Checks the page, as it is now, with axe. */
export async function expectAccessible(page) {
  expect(await accessibilityFaults(page)).toEqual([]);
}

/** One browser and server for a file. An uncaught error or a breach of the policy fails its test. */
export function suite(options) {
  let browser;
  let context;
  const faults = [];
  const site = {
    /** Opens a tab at this part of the address. The tabs of a test share a profile. */
    async open(hash, contextOptions) {
      // Without a GPU, painting is most of a test's work.
      const cheap = { viewport: { width: 900, height: 500 }, reducedMotion: 'reduce' };
      // Firefox has no such permissions, and is launched with its clipboard open.
      const permissions = isFirefox ? undefined : ['clipboard-read', 'clipboard-write'];
      context ??= await browser.newContext({ ...cheap, permissions, ...contextOptions });
      const page = await context.newPage();
      page.on('pageerror', ({ message }) => {
        // Firefox reports a socket that fails as an error of the page, which cannot catch it.
        if (!/^(Firefox can’t establish a|The) connection to .*wss?:/.test(message))
          faults.push(message);
      });
      page.on('console', (message) => {
        if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
      });
      await page.goto(`${site.url}/#/${hash}`);
      return page;
    },
  };
  if (!canRun) return site;
  beforeAll(async () => {
    const store = postgres && (await newDatabase(postgres));
    Object.assign(site, await startSite({ ...options, store }));
    browser = await (isFirefox ? launchFirefox() : launchChromium());
  });
  afterEach(async () => {
    await context?.close();
    context = undefined;
    expect(faults.splice(0)).toEqual([]);
  });
  afterAll(async () => {
    await browser?.close();
    await site.close?.();
  });
  return site;
}
