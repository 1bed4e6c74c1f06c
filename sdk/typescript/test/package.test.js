import { execFile } from 'node:child_process';
import { copyFile, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

import { findRunstream } from '@runstream/testkit';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';

import { generate, target } from '../scripts/generate.js';
import { serving } from './support.js';

const here = (path) => new URL(path, import.meta.url);

test('the generated types are current; `npm run generate` renews them', async () => {
  expect(await readFile(target, 'utf8')).toBe(await generate());
});

describe.skipIf(!findRunstream())('the tarball, in an empty project', () => {
  const site = serving();
  let project;
  const run = async (program, args, options) => {
    const running = promisify(execFile)(program, args, { cwd: project, ...options });
    return running.catch((error) => Promise.reject(new Error(error.message + error.stdout)));
  };

  beforeAll(async () => {
    project = await mkdtemp(join(tmpdir(), 'runstream-package-'));
    const packed = await run('npm', ['pack', '--silent', '--pack-destination', project], {
      cwd: here('..'),
    });
    await writeFile(join(project, 'package.json'), '{"type": "module"}');
    const tarball = `./${packed.stdout.trim()}`;
    await run('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', tarball]);
  }, 120_000);
  afterAll(() => rm(project, { recursive: true }));

  test('holds its licences, and brings only the SSE parser', async () => {
    const installed = await readdir(join(project, 'node_modules'));
    expect(installed).toEqual(['.package-lock.json', '@runstream', 'eventsource-parser']);
    const files = await readdir(join(project, 'node_modules/@runstream/sdk'));
    expect(files).toEqual(['LICENSE-APACHE', 'LICENSE-MIT', 'README.md', 'dist', 'package.json']);
  });

  test("runs the README's example, which then exits by itself", async () => {
    const readme = await readFile(join(project, 'node_modules/@runstream/sdk/README.md'), 'utf8');
    await writeFile(join(project, 'main.js'), readme.match(/```js\n(.*?)```/s)[1]);
    site.model.script([{ call: 'read_file', args: { path: 'note.txt' } }], ['A ', 'note.']);
    const env = { RUNSTREAM_SERVER: site.server.url, RUNSTREAM_API_KEY: site.server.apiKey };
    const { stdout } = await run(process.execPath, ['main.js'], { env, timeout: 10_000 });
    expect(stdout).toBe('[read_file]\nA note.\ncompleted in 2 steps\n');
  });

  test('has types that take right use and refuse wrong use', async () => {
    await copyFile(here('usage.ts'), join(project, 'usage.ts'));
    const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
    const flags = '--noEmit --strict --module nodenext --skipDefaultLibCheck usage.ts';
    expect((await run(process.execPath, [tsc, ...flags.split(' ')])).stdout).toBe('');
  });
});
