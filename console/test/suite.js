import { findChromium, findRunstream, launchChromium } from '@runstream/testkit';
import { afterAll, afterEach, beforeAll, expect, test as base } from 'vitest';

import { startSite } from './site.js';

const canRun = Boolean(findRunstream() && findChromium());

export const test = base.skipIf(!canRun);

export const button = (scope, name) => scope.getByRole('button', { name, exact: true });

/** Waits until the texts of the matching elements are these. */
export function expectTexts(locator, texts) {
  return expect.poll(() => locator.allTextContents()).toEqual(texts);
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
      context ??= await browser.newContext({ ...cheap, ...contextOptions });
      const page = await context.newPage();
      page.on('pageerror', (error) => faults.push(error.message));
      page.on('console', (message) => {
        if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
      });
      await page.goto(`${site.url}/#/${hash}`);
      return page;
    },
  };
  if (!canRun) return site;
  beforeAll(async () => {
    Object.assign(site, await startSite(options));
    browser = await launchChromium();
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
