// Usage: node embed.js OUT [WORK]
//
// Writes the files that the server embeds to OUT. With WORK, it first installs what it needs there,
// at the locked versions, and writes to no other folder. Without, it uses the workspace's packages.

import { spawnSync } from 'node:child_process';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';

import { bundle, dependencies, readJson, ROOT } from './bundle.js';

const INSTALL_LIMIT_S = 90;

/** The workspace's lock, as that of a lone package. npm passes over the entries that it does not need. */
async function lockFor(manifest) {
  const { packages } = await readJson('package-lock.json');
  const below = (prefix) =>
    Object.entries(packages)
      .filter(([path, { link }]) => path.startsWith(`${prefix}node_modules/`) && !link)
      .map(([path, entry]) => [path.slice(prefix.length), entry]);
  const entries = [['', manifest], ...['', 'sdk/typescript/', 'console/'].flatMap(below)];
  return JSON.stringify({ lockfileVersion: 3, packages: Object.fromEntries(entries) });
}

async function install(folder) {
  const manifest = { dependencies: await dependencies() };
  const lock = await lockFor(manifest);
  const installed = join(folder, 'installed.json');
  if (lock === (await readFile(installed, 'utf8').catch(() => undefined))) return;

  await rm(installed, { force: true });
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, 'package.json'), JSON.stringify(manifest));
  await writeFile(join(folder, 'package-lock.json'), lock);
  const flags = [
    '--prefix=.',
    '--cache=cache',
    '--logs-max=0',
    '--loglevel=error',
    '--ignore-scripts',
    '--include=optional',
    '--no-audit',
    '--no-fund',
    '--no-update-notifier',
    '--fetch-retries=0',
    '--fetch-timeout=20000',
    process.env.CARGO_NET_OFFLINE === 'true' ? '--offline' : '--prefer-offline',
  ];
  const npm = spawnSync('npm', ['ci', ...flags], {
    cwd: folder,
    env: { ...process.env, NODE_DISABLE_COMPILE_CACHE: '1' },
    encoding: 'utf8',
    shell: process.platform === 'win32',
    timeout: INSTALL_LIMIT_S * 1000,
    killSignal: 'SIGKILL',
  });
  if (npm.error?.code === 'ETIMEDOUT') throw new Error(`npm took over ${INSTALL_LIMIT_S} s.`);
  if (npm.error) throw new Error(`it needs npm, which did not start: ${npm.error.message}`);
  if (npm.status !== 0) throw new Error(`npm failed: ${npm.stderr}`);
  await writeFile(installed, lock);
}

try {
  const [out, work] = process.argv.slice(2).map((path) => resolve(path));
  if (work) await install(work);
  const { page, policy } = await bundle(work ?? join(ROOT, 'console'));
  await mkdir(out, { recursive: true });
  await writeFile(join(out, 'console.html'), page);
  await writeFile(join(out, 'policy.txt'), policy);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
