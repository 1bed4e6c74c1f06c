// The Python apps, each in a process of its own.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

import { missing } from '@runstream/testkit';

const ROOT = fileURLToPath(new URL('../../../../..', import.meta.url));
export const EXAMPLE = resolve(ROOT, 'examples/pydantic-ai');

/** The path in `RUNSTREAM_PYTHON`, or the environment that `cargo xtask test` makes. */
export function findPython() {
  const path = resolve(ROOT, process.env.RUNSTREAM_PYTHON || 'target/python/bin/python');
  if (existsSync(path)) return path;
  return missing(`${path} is not there. Run \`cargo xtask test web\`, or set RUNSTREAM_PYTHON.`);
}

/** Serves `module`, on the scripted `model` if there is one. `orders` are its side effects. */
export async function startApp(module, model) {
  const env = {
    PATH: process.env.PATH,
    PYTHONPATH: [EXAMPLE, resolve(ROOT, 'crates/server/tests/apps')].join(delimiter),
    LANGSMITH_TRACING: 'false',
    OTEL_SDK_DISABLED: 'true',
    ...(model && { MODEL: 'openai-chat:m', OPENAI_BASE_URL: model.url, OPENAI_API_KEY: 'none' }),
  };
  const flags = ['--host', '127.0.0.1', '--port', '0', '--no-access-log'];
  const child = spawn(findPython(), ['-B', '-m', 'uvicorn', `${module}:app`, ...flags], { env });
  const kill = () => child.kill('SIGKILL');
  process.on('exit', kill);
  const orders = [];
  createInterface(child.stdout).on('line', (line) => /^Ordered/.test(line) && orders.push(line));
  let log = '';
  const url = await new Promise((resolve, reject) => {
    child.stderr.on('data', (text) => {
      const [, url] = (log += text).match(/running on (http:\S+) /) ?? [];
      if (url) resolve(url);
    });
    child.on('close', () => reject(new Error(`${module} did not start:\n${log}`)));
  });
  return { url, orders, close: async () => kill() && (await once(child, 'exit')) };
}
