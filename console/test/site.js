// The real server on a scripted model, as the tests and the screenshots use it.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

import { startModel, startServer } from '@runstream/testkit';

const CONFIG = `
[agents.default]
model = "mock:large"
description = "Works on the project in this folder."
tools = ["read_file", "grep", "bash", "ask_user", "edit_file"]
delegates = ["researcher"]
allow = ["bash(sleep*)"]
max_steps = 100000
retry_delay = "200ms"
compaction = false
shell.sandbox = false

[agents.researcher]
model = "mock:small"
description = "Finds things in the project."
tools = ["read_file", "grep", "bash"]

[models."mock:large"]
price = { input = 30, output = 150 }

[models."mock:small"]
price = { input = 10, output = 50 }
`;

/** With `CONSOLE_DEV` set, the page comes from the source and not from the binary. */
async function frontOf(server) {
  if (!process.env.CONSOLE_DEV) return { url: server.url, close: () => undefined };
  const script = fileURLToPath(new URL('../scripts/dev.js', import.meta.url));
  const child = spawn(process.execPath, [script, server.url, '0']);
  const [line] = await once(createInterface(child.stdout), 'line');
  return { url: line.match(/http:\S+/)[0], close: () => child.kill() };
}

export async function startSite({ apiKey = null, otherKey, files, more = '', store } = {}) {
  const model = await startModel();
  const config = [CONFIG, more, otherKey ? '[server.keys]\nother = "OTHER_KEY"' : ''].join('\n');
  const env = {
    OTHER_KEY: otherKey,
    RUNSTREAM_STORE: store,
    RUNSTREAM_SECRETS_KEY: store && '7'.repeat(64),
  };
  const server = await startServer({ config, model, apiKey, env, files });
  const front = await frontOf(server);
  const post = async (path, body) => {
    const headers = { 'content-type': 'application/json' };
    if (apiKey) headers.authorization = `Bearer ${apiKey}`;
    const init = { method: 'POST', headers, body: JSON.stringify(body) };
    const response = await fetch(`${server.url}/v1/${path}`, init);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  return {
    model,
    server,
    url: front.url,
    post,
    /** Starts a run, and gives its id. */
    run: async (input, agent = 'default') => (await post(`agents/${agent}/runs`, { input })).id,
    /** Starts a session with this message, and gives its id. */
    async chat(input, agent = 'default') {
      const { id } = await post('sessions', { agent });
      await post(`sessions/${id}/messages`, { input });
      return id;
    },
    async close() {
      front.close();
      await server.close();
      await model.close();
    },
  };
}
