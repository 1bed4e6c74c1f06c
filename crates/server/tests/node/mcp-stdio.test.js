// `runstream mcp serve` as a process.

import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync } from 'node:fs';
import { createInterface } from 'node:readline';

import * as sdk from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { findRunstream, gate, runSample, samplesOf } from '@runstream/testkit';
import { describe, expect, onTestFinished, test } from 'vitest';

import { connect, NEW, OLD, overStdio, resultsIn } from './mcp-client.js';
import { noServer, until, useSite } from './support.js';

const SHELL = `
[agents.shell]
model = "mock:m"
tools = ["bash"]
allow = ["bash"]
shell.sandbox = false
`;

describe.skipIf(noServer)('runstream mcp serve', () => {
  const site = useSite(SHELL);

  test('writes only protocol, whatever its input, its log and its commands', async () => {
    const TMPDIR = `${site.server.folder}/temporary`;
    mkdirSync(TMPDIR);
    const flags = ['--config', 'runstream.toml', '--agent', 'shell', '--log', 'debug'];
    const child = spawn(findRunstream(), ['mcp', 'serve', ...flags], {
      cwd: site.server.folder,
      env: { ...process.env, TMPDIR },
      stdio: ['pipe', 'pipe', 'ignore'],
    });
    onTestFinished(() => void child.kill('SIGKILL'));
    const lines = [];
    createInterface(child.stdout).on('line', (line) => lines.push(line));
    const send = (fields) =>
      child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...fields })}\r\n`);

    site.model.script([{ call: 'bash', args: { command: 'cat; echo loud' } }], ['Quiet.']);
    const clientInfo = { name: 'by hand', version: '1' };
    const params = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo };
    send({ id: 1, method: 'initialize', params });
    send({ method: 'notifications/initialized' });
    child.stdin.write('\nnot JSON\n');
    send({ id: 2, method: 'tools/list' });
    send({ id: 3, method: 'tools/call', params: { name: 'shell', arguments: { message: 'Go' } } });
    await until(() => lines.some((line) => line.includes('Quiet.')));
    child.stdin.end();

    expect(await once(child, 'close')).toEqual([0, null]);
    const messages = lines.map((line) => JSON.parse(line));
    expect(messages.every(({ jsonrpc }) => jsonrpc === '2.0')).toBe(true);
    expect(messages.find(({ id }) => id === 2).result.tools).toMatchObject([{ name: 'shell' }]);
    expect(resultsIn(site.model)[0]).toContain('loud');
    expect(readdirSync(TMPDIR)).toEqual([]);
  });

  test('does not take the whole file system for its project', () => {
    const ended = spawnSync(findRunstream(), ['mcp', 'serve'], { cwd: '/', encoding: 'utf8' });
    expect([ended.status, ended.stdout]).toEqual([2, '']);
    expect(ended.stderr).toContain('--root');
  });

  test('cancels its runs as it leaves, and with a store keeps the conversation', async () => {
    const flags = ['--store', `${site.server.folder}/kept.db`];
    const transport = overStdio(site.server, { flags });
    const first = await connect(transport, OLD);
    site.model.script(['Noted.'], ['Endless', gate()], ['Blue.']);
    const { session_id } = await first.call('I like blue.');
    const onprogress = ({ message }) => message === 'Writing' && process.kill(transport.pid);
    await first.call({ message: 'Go on', session_id }, { onprogress }).catch(() => {});
    await until(() => transport.pid === null);

    const { call } = await connect(overStdio(site.server, { flags }), NEW);
    expect((await call({ message: '', session_id })).text).toBe('The run was cancelled.');
    expect((await call({ message: 'What do I like?', session_id })).text).toBe('Blue.');
    expect(JSON.stringify(site.seen())).toContain('I like blue.');
  });

  test('takes up a run that a crash left in its store, once a call names it', async () => {
    const flags = ['--store', `${site.server.folder}/crashed.db`];
    const transport = overStdio(site.server, { flags });
    const first = await connect(transport, NEW);
    site.model.script(['Ready.'], ['Lost', gate()], ['Another chat.'], ['Recovered.']);
    const { session_id } = await first.call('Hello');
    const onprogress = ({ message }) =>
      message === 'Writing' && process.kill(transport.pid, 'SIGKILL');
    await expect(first.call({ message: 'Go', session_id }, { onprogress })).rejects.toThrow();
    const { call } = await connect(overStdio(site.server, { flags }), NEW);
    expect((await call('Something else')).text).toBe('Another chat.');
    expect((await call({ message: '', session_id })).text).toBe('Recovered.');
  });

  test("is reached by the manual's samples", async () => {
    const [started, remote] = samplesOf('mcp-server.md', 'json').map((it) => JSON.parse(it));
    site.model.respond = () => ['Hello.'];
    const { args } = started.mcpServers.runstream;
    const own = args.map((it) => it.replace('/home/me/project', site.server.folder));
    const local = new StdioClientTransport({ command: findRunstream(), args: own, stderr: 'pipe' });
    expect((await (await connect(local, OLD)).call('Hi')).text).toBe('Hello.');

    const [sample] = samplesOf('mcp-server.md', 'js');
    expect(sample).toContain(remote.mcpServers.runstream.url);
    const lines = [];
    const process = { env: { RUNSTREAM_API_KEY: site.server.apiKey } };
    const scope = { process, console: { log: (line) => lines.push(line) } };
    const modules = { '@modelcontextprotocol/client': sdk };
    await runSample(sample, { scope, modules, server: site.server.url, result: 'true' });
    expect(lines.at(-1)).toBe('Hello.');
  });
});
