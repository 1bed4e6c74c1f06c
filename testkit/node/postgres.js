// A throw-away PostgreSQL cluster on loopback.

import { execFile, execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';

import { listen } from './listen.js';
import { missing } from './missing.js';

const DEBIAN = '/usr/lib/postgresql';
/** Stops the cluster once its input is closed, which happens however the tests end. */
const JANITOR = 'read _; "$0" stop -D "$1/data" -m immediate; rm -rf "$1"';

/** The folder of the server's programs, which Debian keeps off the path. */
export function findPostgres() {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN) : [];
  const folders = versions.map((version) => join(DEBIAN, version, 'bin'));
  const found = [...folders, ...process.env.PATH.split(delimiter)].find((folder) =>
    existsSync(join(folder, 'initdb')),
  );
  return found ?? missing('PostgreSQL is not installed.');
}

async function run(program, words, account) {
  const path = join(findPostgres(), program);
  return (await promisify(execFile)(path, words, { cwd: '/', ...account })).stdout;
}

export async function startPostgres() {
  // PostgreSQL refuses to run as root.
  const id = (flag) => Number(execFileSync('id', [flag, 'postgres']));
  const account = process.getuid() === 0 ? { uid: id('-u'), gid: id('-g') } : {};
  const folder = `${execFileSync('mktemp', ['-d', '/tmp/postgres-XXXXXX'], account)}`.trim();
  const janitor = spawn('sh', ['-c', JANITOR, join(findPostgres(), 'pg_ctl'), folder], {
    ...account,
    cwd: '/',
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const data = ['-D', join(folder, 'data')];
  const flags = ['-U', 'runstream', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
  await run('initdb', [...data, ...flags], account);
  const free = await listen(createServer());
  await free.close();
  const { port } = new URL(free.url);
  const settings = `-h 127.0.0.1 -p ${port} -k '' -c fsync=off`;
  await run('pg_ctl', ['start', ...data, '-l', join(folder, 'log'), '-o', settings], account);
  return {
    url: `postgres://runstream@127.0.0.1:${port}/postgres?sslmode=disable`,
    async close() {
      janitor.stdin.end();
      await once(janitor, 'exit');
    },
  };
}

/** Makes an empty database in the cluster at `url`, and gives its URL. */
export async function newDatabase(url) {
  const name = `test_${randomUUID().slice(0, 8)}`;
  await run('createdb', [`--maintenance-db=${url}`, name]);
  return url.replace('/postgres?', `/${name}?`);
}
