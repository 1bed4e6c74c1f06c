// MCP's official client scenarios. Each gets `runstream serve`, a model that calls every tool once,
// and a user who consents to everything.

import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

import {
  findMcpFile,
  findRunstream,
  listen,
  missing,
  startModel,
  startServer,
} from '@runstream/testkit';
import { expect, onTestFinished, test } from 'vitest';

import { decide, settled, start } from './runs.js';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const SUITE = findMcpFile('node_modules/@modelcontextprotocol/conformance');
const NODE = findRecentNode();
const DEADLINE = 200_000;
const SAMPLES = { string: 'a', number: 1, integer: 1, boolean: true, array: [], object: {} };

function findRecentNode() {
  const installed = here('../../../../target/node/bin/node');
  if (fs.globSync) return process.execPath;
  if (fs.existsSync(installed)) return installed;
  return missing("MCP's conformance suite needs Node 24, which `.ci/run` installs.");
}

/** Calls each tool that it is offered and has not called, with the scenario's arguments if it has any. */
function callEachTool({ toolCalls = [] }, { tools = [], messages }) {
  const called = messages.flatMap((it) => it.tool_calls ?? []).map((call) => call.function.name);
  const tool = tools.map((it) => it.function).find(({ name }) => !called.includes(name));
  if (!tool) return ['Done.'];
  const { properties, required = [] } = tool.parameters;
  const given = toolCalls.find(({ name }) => tool.name === `judge__${name}`)?.arguments;
  const made = required.map((name) => [name, SAMPLES[properties[name].type ?? 'string']]);
  // One scenario gives null for a boolean, which its own schema forbids. We would send no such call.
  const args = given ? Object.entries(given).filter(([, value]) => value !== null) : made;
  return [{ call: tool.name, args: Object.fromEntries(args) }];
}

async function play(url, context) {
  const model = await startModel((request) => callEachTool(context, request));
  const config = `
[agents.default]
model = "mock:m"
mcp = ["judge"]
allow = ["*"]

[mcp.judge]
url = "${url}"
oauth.client_metadata_url = "https://conformance-test.local/client-metadata.json"
${context.client_id ? `oauth.client_id = "${context.client_id}"\noauth.client_secret_env = "SECRET"` : ''}`;
  let server;
  try {
    server = await startServer({ config, model, env: { SECRET: context.client_secret } });
    let run = await start(server, 'Go.', 'ada');
    while (run.pending?.length) {
      const [{ reason, url }] = run.pending;
      const { status, code = status } =
        reason === 'authorization'
          ? await fetch(url)
          : await decide(server, run, { action: 'approve' });
      if (code >= 300) throw new Error(`The ${reason} got status ${code}.`);
      run = await settled(server, run.id);
    }
    const failed = (await server.events(run.id)).find((event) => event.error);
    if (failed) throw new Error(failed.error.message);
  } finally {
    await server?.close();
    await model.close();
  }
}

/** The suite starts all its scenarios at once. They take turns, since one measures a delay. */
async function startRunner(required) {
  let turn = Promise.resolve();
  const server = createServer(async (request, response) => {
    const { url, scenario, context } = Object.fromEntries(new URLSearchParams(await text(request)));
    if (!required.includes(scenario)) return response.writeHead(501).end('It is not required.');
    turn = turn
      .then(() => play(url, JSON.parse(context || '{}')))
      .then(
        () => response.end(),
        (error) => response.writeHead(500).end(error.message),
      );
  });
  return listen(server);
}

test.skipIf(!findRunstream() || !SUITE || !NODE).each([
  ['2025-11-25', 18],
  ['2026-07-28', 32],
])(
  'every client scenario that %s requires passes',
  async (revision, count) => {
    const listed = await readFile(`${SUITE}/requirements/${revision}.yaml`, 'utf8');
    const required = listed.match(/^client:\n((?: {2}- .+\n)+)/m)[1].match(/\S+$/gm);
    expect(required).toHaveLength(count);
    const [runner, results] = [await startRunner(required), await mkdtemp(join(tmpdir(), 'mcp-'))];
    onTestFinished(() => Promise.all([runner.close(), rm(results, { recursive: true })]));

    const flags = ['--requirements', revision, '--timeout', DEADLINE, '--output-dir', results];
    const words = [
      `${SUITE}/dist/index.js`,
      'client',
      '--command',
      'sh mcp-conformance.sh',
      ...flags,
    ];
    const options = { cwd: here('.'), env: { ...process.env, SCENARIO_RUNNER: runner.url } };
    const ran = await promisify(execFile)(NODE, words, options).catch((failure) => failure);

    const faults = [];
    const files = await readdir(results, { recursive: true });
    for (const scenario of required) {
      const file = files.find((it) => new RegExp(`^${scenario}-\\d{4}.*/checks.json$`).test(it));
      const checks = JSON.parse(await readFile(join(results, file)));
      const said = await readFile(join(results, file, '../stdout.txt'), 'utf8');
      const bad = checks.filter(({ status }) => status === 'FAILURE' || status === 'WARNING');
      faults.push(...bad.map((it) => `${scenario}: ${it.errorMessage ?? it.description} ${said}`));
      expect(
        checks.map(({ status }) => status),
        `${scenario} ${said}`,
      ).toContain('SUCCESS');
    }
    expect(faults).toEqual([]);
    expect(ran.code ?? 0, ran.stdout).toBe(0);
  },
  DEADLINE,
);
