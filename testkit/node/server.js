// The real `runstream serve`, in a folder of its own.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

import { missing } from './missing.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The path in `RUNSTREAM_BIN`, or the debug build. Without one, tests of the server are to skip. */
export function findRunstream() {
  const path = resolve(ROOT, process.env.RUNSTREAM_BIN || 'target/debug/runstream');
  if (existsSync(path)) return path;
  return missing(`${path} is not there. Run \`cargo build\`, or set RUNSTREAM_BIN.`);
}

/**
 * @param {object} options
 * @param {string} options.config The text of `runstream.toml`.
 * @param {{ url: string }} [options.model] Becomes the provider `mock`, as in `model = "mock:m"`.
 * @param {string | null} [options.apiKey] `null` for a server with no keys.
 * @param {string} [options.host] Where it listens, in place of loopback.
 * @param {string[]} [options.flags] More flags for `serve`.
 * @param {Record<string, string>} [options.env]
 * @param {Record<string, string>} [options.files] Written beside the configuration.
 */
export async function startServer(options) {
  const { config, model, apiKey = 'key-for-tests-0123456789', env, files, flags = [] } = options;
  const folder = await mkdtemp(join(tmpdir(), 'runstream-test-'));
  const provider = model ? `[providers.mock]\napi = "openai-chat"\nbase_url = "${model.url}"` : '';
  const written = { ...files, 'runstream.toml': `${config}\n${provider}\n` };
  for (const [name, text] of Object.entries(written)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), text);
  }

  let child;
  const killAtExit = () => child.kill('SIGKILL');
  const server = {
    url: 'http://127.0.0.1:0',
    apiKey: apiKey ?? undefined,
    folder,
    /** Its standard error so far. */
    log: '',

    /** Starts it again after `stop`, on the same port and store. */
    async start() {
      const address = `${options.host ?? '127.0.0.1'}:${new URL(server.url).port}`;
      const usual = ['--config', 'runstream.toml', '--listen', address];
      const own = { RUNSTREAM_API_KEY: server.apiKey, RUNSTREAM_STORE: undefined };
      child = spawn(findRunstream(), ['serve', ...usual, ...flags], {
        cwd: folder,
        env: { ...process.env, ...own, ...env },
        stdio: ['ignore', 'pipe', 'pipe'],
      });
      process.on('exit', killAtExit);
      child.stderr.on('data', (text) => (server.log += text));
      const closed = once(child, 'close').then(() => process.off('exit', killAtExit));
      const [line] = await Promise.race([
        once(createInterface(child.stdout), 'line'),
        closed.then(() => []),
      ]);
      if (!line) throw new Error(`The server did not start:\n${server.log}`);
      server.url = line.match(/http:\S+/)[0].replace('0.0.0.0', '127.0.0.1');
    },

    /** A crash by default; `SIGTERM` hands the runs over. */
    async stop(signal = 'SIGKILL') {
      if (child.kill(signal)) await once(child, 'exit');
    },

    async restart(signal) {
      await server.stop(signal);
      await server.start();
    },

    /** A run's stored log, read without the SDK, as the key or this token is shown it. */
    async events(runId, token) {
      const credential = typeof token === 'string' ? token : apiKey;
      const headers = credential ? { authorization: `Bearer ${credential}` } : {};
      let log = [];
      for (;;) {
        const query = `after=${log.at(-1)?.seq ?? 0}&limit=10000`;
        const response = await fetch(`${server.url}/v1/runs/${runId}/events?${query}`, { headers });
        if (!response.ok) throw new Error(await response.text());
        const { events } = await response.json();
        if (events.length === 0) return log;
        log = log.concat(events);
      }
    },

    async close() {
      await server.stop();
      await rm(folder, { recursive: true });
    },
  };
  await server.start();
  return server;
}
