import { startProxy } from '@runstream/testkit';
import { expect, onTestFinished } from 'vitest';

import { button, expectTexts, suite, test } from './suite.js';

const KEY = 'key-of-the-console-tests';
const OTHER_KEY = 'key-of-another-owner';
const site = suite({ apiKey: KEY, otherKey: OTHER_KEY });

async function signIn(page, key = KEY) {
  await page.getByLabel('API key').fill(key);
  await button(page, 'Sign in').click();
  return page;
}

test('signing in keeps the deep link, and the key stays out of URLs', async () => {
  site.model.script(['Private']);
  const hash = `runs/${await site.run('Secret')}`;
  const page = await site.open(hash);
  const urls = [];
  page.on('request', (request) => urls.push(request.url()));
  page.on('websocket', (socket) => urls.push(socket.url()));
  await signIn(page, 'a-key-that-is-not-known');
  await page.getByText('The server does not know this key.').waitFor();
  await signIn(page);
  await page.getByText('Private').waitFor();
  await page.reload();
  await page.getByText('Private').waitFor();
  expect(urls).toContainEqual(expect.stringMatching(/\/v1\/ws$/));
  for (const url of [...urls, page.url()]) {
    expect(url).not.toContain(KEY);
    expect(new URL(url).host).toBe(new URL(site.url).host);
  }

  // The key was for that tab alone. One that is kept serves new tabs, until any of them signs out.
  const second = await site.open(hash);
  await second.getByLabel('Stay signed in').check();
  await (await signIn(second)).getByText('Private').waitFor();
  await button(await site.open(hash), 'Sign out').click();
  await second.getByLabel('API key').waitFor();
});

test('signing out leaves no draft, key or address behind, in any tab', async () => {
  site.model.script(['Private']);
  const hash = `sessions/${await site.chat('Secret')}`;
  const draft = (page) => page.locator('textarea');
  const stored = (page) => page.evaluate(() => ({ ...sessionStorage, ...localStorage }));
  const withOwnKey = await signIn(await site.open(hash));
  await draft(withOwnKey).fill('A draft in a chat');
  const page = await site.open('');
  await page.getByLabel('Stay signed in').check();
  await draft(await signIn(page)).fill('A first draft');
  await page.reload();
  expect(await draft(page).inputValue()).toBe('A first draft');
  const away = await site.open('');
  await draft(away).fill('A draft in a tab that is elsewhere');
  await away.goto(`${site.url}/healthz`);

  await button(page, 'Sign out').click();
  for (const tab of [page, withOwnKey]) {
    await tab.getByLabel('API key').waitFor();
    expect(await stored(tab)).toEqual({});
    expect(new URL(tab.url()).hash).toBe('#/');
  }
  await page.getByLabel('Stay signed in').check();
  expect(await draft(await signIn(page, OTHER_KEY)).inputValue()).toBe('');
  await away.goto(site.url);
  expect(await draft(away).inputValue()).toBe('');
  expect(JSON.stringify(await stored(away))).not.toContain('draft');
});

test('hostile text runs no script and loads nothing', async () => {
  const other = await startProxy(site.server, () => ({ status: 404 }));
  onTestFinished(() => other.close());
  const run = 'window.ran=true';
  const markup = `<script>${run}</script><img src="${other.url}/a" onerror="${run}">`;
  const hostile = [
    markup,
    `<svg onload="${run}"></svg><iframe src="${other.url}/b"></iframe>`,
    `<style>@import "${other.url}/c";</style><meta http-equiv="refresh" content="0;${other.url}">`,
    `![leak](${other.url}/d?secret) ![own](/healthz) ![inline](data:image/png;base64,AAAA)`,
    `[a](javascript:${run}) [b](JaVa&#x53;cript:${run}) <javascript:${run}> [c](data:text/html,x)`,
    `[d](//127.0.0.1/) [e](#/runs) [f](${other.url}/f 'x" onclick="${run}')`,
    `\`\`\`"><img src=x onerror="${run}">\n${markup}\n\`\`\``,
    `${'> '.repeat(3000)}deep`,
    `${'*'.repeat(3000)}strong${'*'.repeat(3000)}`,
    'The end.',
  ].join('\n\n');
  site.model.script(
    [
      { reasoning: markup },
      ...hostile.match(/[^]{1,7}/g),
      { call: markup, args: { [markup]: markup } },
    ],
    ['Over.'],
  );
  const page = await signIn(await site.open(`sessions/${await site.chat(markup)}`));
  await page.getByText('Over.').waitFor();
  for (const summary of await page.locator('.summary').all()) await summary.click();

  const answer = page.locator('.answer').first();
  expect(await answer.textContent()).toContain(`<script>${run}</script>`);
  expect(await answer.textContent()).toContain('The end.');
  const active = 'script, img, iframe, style, meta, svg:not(.icon), [onerror], [onload], [onclick]';
  expect(await page.locator('#app').locator(active).count()).toBe(0);
  const links = await answer.locator('a').evaluateAll((all) => all.map((a) => [a.origin, a.rel]));
  expect(links).toEqual(links.map(() => [other.url, 'noopener noreferrer nofollow']));
  await answer.getByRole('link', { name: 'Image: leak' }).waitFor();
  expect(await page.evaluate(() => window.ran)).toBeUndefined();
  expect(other.requests).toEqual([]);
});

test('the policy would stop markup, images, requests and framing by itself', async () => {
  const page = await site.open('');
  page.removeAllListeners('console');
  page.removeAllListeners('pageerror');
  const blocked = await page.evaluate(async (elsewhere) => {
    const directives = [];
    const all = new Promise((resolve) => {
      document.onsecuritypolicyviolation = ({ effectiveDirective }) => {
        if (directives.push(effectiveDirective) === 3) resolve(directives.sort());
      };
    });
    new Image().src = elsewhere;
    await Promise.allSettled([fetch(elsewhere), (async () => (document.body.innerHTML = '<b>'))()]);
    return all;
  }, site.model.url);
  expect(blocked).toEqual(['connect-src', 'img-src', 'require-trusted-types-for']);
  const { headers } = await fetch(site.url);
  expect(headers.get('content-security-policy')).toContain("frame-ancestors 'none'");
});

test('an approval shows all of its arguments, invisible characters included', async () => {
  const tail = `${'\n'.repeat(200)}echo last`;
  const command = `echo \u202Etxt\u200B\u001b[2K\r\u00a0\u{E0041}\t.${tail}`;
  site.model.script([{ call: 'bash', args: { command } }]);
  const page = await signIn(await site.open(`runs/${await site.run('Go')}`));
  const shown = page.getByRole('form').locator('pre');
  await expectTexts(shown, [`echo U+202EtxtU+200B U+001B[2KU+000D U+00A0 U+E0041 TAB.${tail}`]);
  expect(await shown.evaluate((it) => it.scrollHeight - it.clientHeight)).toBe(0);

  await button(page, 'Edit…').click();
  const json = await page.getByLabel('Arguments, as JSON').inputValue();
  expect(json).toMatch(/^[ -~\n]+$/);
  expect(JSON.parse(json)).toEqual({ command });
});
