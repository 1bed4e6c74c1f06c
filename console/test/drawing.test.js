import { gate } from '@runstream/testkit';
import { expect } from 'vitest';

import { answers, button, expectAccessible, expectTexts, PNG, say, suite, test } from './suite.js';

const site = suite({ files: { 'a.py': 'def f():\n    return 1\n' } });
const lines = (count, line) => Array.from({ length: count }, (_, n) => `${line(n + 1)}\n`).join('');

async function copied(page, control) {
  await control.click();
  await button(page, 'Copied').waitFor();
  return page.evaluate(() => navigator.clipboard.readText());
}

test('long code, lists and tables are whole, also while they stream', async () => {
  const padding = 'with some more words that make the line long enough to be cut';
  const code = lines(500, (n) => `print(${n})  # ${padding}`);
  const list = lines(120, (n) => `1. Item ${n}, ${padding}, ${padding}`);
  const table = `| n | words |\n| - | - |\n${lines(250, (n) => `| ${n} | ${padding} |`)}`;
  const end = gate();
  site.model.script([
    ...`Start.\n\n\`\`\`python\n${code}\`\`\`\n\n${list}\n${table}`.match(/[^]{1,999}/g),
    end,
  ]);
  const page = await site.open(`sessions/${await site.chat('Write')}`);
  const counts = () =>
    answers(page).evaluate((answer) =>
      ['pre', 'ol', 'li', 'table', 'th', 'tbody tr', '.more'].map(
        (it) => answer.querySelectorAll(it).length,
      ),
    );
  await expect.poll(counts).toEqual([1, 1, 120, 1, 2, 250, 0]);
  end.open();
  await button(page, 'Regenerate').waitFor();
  expect(await counts()).toEqual([1, 1, 120, 1, 2, 250, 0]);
  expect(await page.locator('.code pre').textContent()).toBe(code);
  expect(await copied(page, button(page, 'Copy the code'))).toBe(code);
  expect(await page.locator('.token-comment').count()).toBe(500);
});

test('a block that is too long to draw is still copied whole, and numbered on', async () => {
  const code = lines(2500, (n) => `${n} ${'x'.repeat(200)}`);
  site.model.script([`\`\`\`\n${code}\`\`\``], [lines(2500, (n) => `1. ${n} ${'x'.repeat(200)}`)]);
  const page = await site.open(`sessions/${await site.chat('Write')}`);
  await page.getByRole('button', { name: /^Show earlier/ }).waitFor();
  expect(await copied(page, button(page, 'Copy the code').last())).toBe(code);
  await button(page, 'Regenerate').click();
  const rest = page.locator('ol').nth(1);
  await rest.waitFor();
  const [start, text] = await rest.evaluate((it) => [it.start, it.firstChild.textContent]);
  expect(start).toBe(parseInt(text));
});

test('on a phone, maths and task lists are drawn, prices stay text, and no button covers code', async () => {
  const text = String.raw`Pay $5 or $6 from $HOME/$USER \[1\]. Then $x^2$ and \(\sqrt{y}\), but $\nonsense{$.

$$
\frac{a}{b}
- \pmb{c}
$$

\[ \href{https://example.com}{z} \] $\ref{runs} \sum_i$

- [x] Pack
- [ ] Leave

| a<br>b |
| - |
| c<BR/>**d<br />e** \<br> <br id=x> <i>f</i> ${'`<br>`'} |

Outside<br>a table

~~~
${'wide '.repeat(40)}
~~~`;
  site.model.script([text]);
  const page = await site.open(`sessions/${await site.chat('Sums')}`, {
    viewport: { width: 360, height: 640 },
  });
  await button(page, 'Regenerate').waitFor();
  const answer = answers(page);
  expect(await answer.textContent()).toContain('Pay $5 or $6 from $HOME/$USER [1].');
  await expectTexts(answer.locator('math :is(msup, msqrt, mfrac)'), ['x2', 'y', 'ab']);
  expect(await answer.locator('mfrac').evaluate((it) => it instanceof MathMLElement)).toBe(true);
  await expectTexts(answer.locator('code').first(), ['\\nonsense{']);
  expect(await answer.locator('a, [href], [id]').count()).toBe(0);
  await expectTexts(answer.locator('li:has(:checked)'), ['Pack']);
  await expectTexts(answer.locator('li:has(input:not(:checked))'), ['Leave']);
  await expectTexts(answer.locator('th, td'), ['ab', 'cde <br> <br id=x> <i>f</i> <br>']);
  expect(await answer.locator('table br').count()).toBe(3);
  await answer.getByText('Outside<br>a table').waitFor();

  const [copy, code] = [
    await button(page, 'Copy the code').boundingBox(),
    await answer.locator('pre').boundingBox(),
  ];
  expect(copy.y + copy.height).toBeLessThanOrEqual(code.y + 0.5);
  expect(await page.getByRole('region').evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);
  await expectAccessible(page);
});

test('an edit is a diff, both when it asks and when it is done', async () => {
  const args = {
    path: 'a.py',
    old_text: 'def f():\n    return 1',
    new_text: 'def f():\n    return 2\u200b',
  };
  site.model.script([{ call: 'edit_file', args }], ['Done.']);
  const page = await site.open(`sessions/${await site.chat('Fix')}`);
  const rows = (scope) =>
    scope
      .locator('.diff > *')
      .evaluateAll((all) => all.map((row) => `${row.localName}:${row.textContent}`));
  const expected = ['div:def f():', 'del:    return 1', 'ins:    return 2U+200B'];
  await expect.poll(() => rows(page.locator('.request'))).toEqual(expected);
  await page.locator('.request').getByText('a.py', { exact: true }).waitFor();
  await button(page, 'Approve').click();
  await expect.poll(() => rows(page.locator('.call'))).toEqual(expected);
  await expectTexts(page.locator('.changes'), ['+1 −1']);
  await expectAccessible(page);
});

test('a question and its reply are conversation, and the whole answer is copied after steering', async () => {
  const end = gate();
  site.model.script(
    [{ call: 'ask_user', args: { question: 'Which **branch**?' } }],
    ['One.', end],
    ['Two.'],
  );
  const page = await site.open(`sessions/${await site.chat('Go')}`);
  await expectTexts(page.locator('.request strong'), ['branch']);
  await say(page, 'main');
  await expectTexts(answers(page), ['One.']);
  await say(page, 'More');
  await button(page, 'Withdraw').waitFor();
  end.open();
  await expectTexts(page.locator('.bubble, .question, .answer, .call'), [
    'Go',
    'Which branch?',
    'main',
    'One.',
    'SteeringMore',
    'Two.',
  ]);
  expect(await copied(page, button(page, 'Copy the answer'))).toBe('One.\n\nTwo.');
});

test('structured output is drawn field by field as it streams', async () => {
  const rest = gate();
  const pieces = ['{"city": "Os', rest, 'lo", "days": [1, {"sun": true}]}'];
  site.model.script(pieces);
  const { id } = await site.post('sessions', { agent: 'default' });
  await site.post(`sessions/${id}/messages`, {
    input: 'Plan',
    options: { output_schema: { type: 'object' } },
  });
  const page = await site.open(`sessions/${id}`);
  const cells = page.locator('.structured :is(.label, .value)');
  await expectTexts(cells, ['city', 'Os']);
  rest.open();
  await expectTexts(cells, ['city', 'Oslo', 'days', '1', '1', '2', 'sun', 'true']);
  expect(JSON.parse(await copied(page, button(page, 'Copy the JSON')))).toEqual({
    city: 'Oslo',
    days: [1, { sun: true }],
  });
});

test('a search, citations and a generated image are drawn in their places, live and after a reload', async () => {
  const [yr, other] = [
    { url: 'https://www.yr.no/oslo', title: '<b>Yr</b>' },
    { url: 'javascript:alert(1)', title: 'Odd' },
  ];
  const end = gate();
  site.model.script([
    'I will look. ',
    { search: 'Oslo weather', found: [yr, { url: 'https://met.no/', title: 'Met' }] },
    { text: '😀 It is **sunny.**\n\n', cite: [yr] },
    { text: '- Cold\n', cite: [other, yr] },
    '- Calm',
    { image: PNG },
    end,
  ]);
  const page = await site.open(`sessions/${await site.chat('Weather?')}`);
  const expectDrawn = async () => {
    await expectTexts(page.locator('.answer :is(p, li), .provider, .source'), [
      'I will look.',
      'Searched the webOslo weather2 results',
      '😀 It is sunny.1',
      'Cold12',
      'Calm',
      '1<b>Yr</b>yr.no',
      '2Odd',
    ]);
    const links = await page
      .locator('.citation a, .source a')
      .evaluateAll((all) => all.map((a) => a.href));
    expect(links).toEqual([yr.url, yr.url, yr.url]);
  };
  await page.getByText('Searched the web').waitFor();
  end.open();
  await expectDrawn();
  await page.reload();
  await expectDrawn();
  await expect
    .poll(() => page.getByAltText('Generated image').evaluate((it) => it.naturalWidth))
    .toBe(1);
  await page.locator('.provider .summary').click();
  await page.getByRole('link', { name: /^Met/ }).waitFor();
  await expectAccessible(page);
});
