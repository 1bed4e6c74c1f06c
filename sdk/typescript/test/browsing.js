import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';

import { launchChromium, listen, samplesOf } from '@runstream/testkit';
import { build } from 'esbuild';
import { afterAll, beforeAll, onTestFinished } from 'vitest';

import { QUICK, serving } from './support.js';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** A script for a page, in which the package's names lead to its source. */
export async function bundle(contents) {
  const { outputFiles } = await build({
    stdin: { contents, loader: 'jsx', resolveDir: here('.') },
    alias: {
      '@runstream/sdk': here('../src/index.ts'),
      '@runstream/sdk/react': here('../src/react/index.ts'),
      '@runstream/sdk/ai': here('../src/ai/index.ts'),
      '@runstream/sdk/ai/react': here('../src/ai/react.ts'),
    },
    jsx: 'automatic',
    format: 'esm',
    // The package's `sideEffects: false` does not hold for its test page.
    ignoreAnnotations: true,
    bundle: true,
    write: false,
  });
  return outputFiles[0].text;
}

/** One browser for the enclosing suite, a site that serves it `page.js`, and a server. */
export function browsing() {
  const pages = {};
  let browser;
  beforeAll(async () => {
    const script = await bundle("import './page.js';");
    const server = createServer(({ url }, response) => {
      response.setHeader('content-type', url === '/' ? 'text/html' : 'text/javascript');
      response.end(url === '/' ? '<body><script type="module" src="page.js"></script>' : script);
    });
    Object.assign(pages, await listen(server));
    browser = await launchChromium();
  });
  afterAll(() => Promise.all([pages.close?.(), browser?.close()]));
  const site = serving(() => `allowed_origins = ["${pages.url}"]\nheartbeat = "500ms"`);

  /** Tabs of one browser profile, each with a client of `server`, also after a reload. */
  async function tabs(count, server, { mint, ...options } = {}) {
    const context = await browser.newContext();
    onTestFinished(() => context.close());
    if (mint) await context.exposeFunction('mint', mint);
    const settings = { baseUrl: server.url, apiKey: mint ? undefined : site.server.apiKey };
    await context.addInitScript((all) => (window.settings = all), {
      ...settings,
      ...QUICK,
      ...options,
    });
    const open = async () => {
      const page = await context.newPage();
      await page.goto(pages.url);
      return page;
    };
    return Promise.all(Array.from({ length: count }, open));
  }
  return { site, pages, tabs };
}

export const show = (page, hook, id) => page.evaluate((all) => window.show(...all), [hook, id]);

export const until = (page, check, value) => page.waitForFunction(check, value, { polling: 20 });

/** The sample of the manual that has this text in it. */
export const sampleWith = (text) => samplesOf('typescript.md').find((code) => code.includes(text));
