// The official MCP client, and the agents that it is tested with.

import { mkdtempSync } from 'node:fs';

import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { findRunstream } from '@runstream/testkit';
import { expect, onTestFinished } from 'vitest';

export const [OLD, NEW] = ['2025-11-25', '2026-07-28'];

export const AGENTS = `
[agents.triage]
model = "mock:m"
description = "Sorts a ticket."
output_schema = { type = "object", properties = { team = { type = "string" } }, required = ["team"] }

[agents.lister]
model = "mock:m"
output_schema = { type = "array" }
`;

export function overHttp(server, { credential = server.apiKey, query = '', ...more } = {}) {
  const requestInit = { headers: { authorization: `Bearer ${credential}` } };
  const url = new URL(`${server.url}/mcp${query}`);
  return new StreamableHTTPClientTransport(url, { requestInit, ...more });
}

/** With the server's configuration, while that server runs, but started in another folder. */
export function overStdio({ folder }, { flags = [] } = {}) {
  const args = ['mcp', 'serve', '--config', `${folder}/runstream.toml`, ...flags];
  const cwd = mkdtempSync(`${folder}/elsewhere-`);
  return new StdioClientTransport({ command: findRunstream(), args, cwd, stderr: 'pipe' });
}

/** With `elicit`, the client can ask its user, and keeps each request in `asked`. */
export async function connect(transport, version, elicit) {
  const client = new Client(
    { name: 'test', version: '1' },
    {
      capabilities: elicit ? { elicitation: { form: {}, url: {} } } : {},
      versionNegotiation: { mode: version === NEW ? { pin: NEW } : 'legacy' },
    },
  );
  const [asked, faults] = [[], []];
  client.onerror = (error) => faults.push(error.message);
  if (elicit) {
    client.setRequestHandler('elicitation/create', ({ params }, context) => {
      asked.push(params);
      return elicit(params, context.mcpReq.signal);
    });
  }
  await client.connect(transport);
  onTestFinished(() => client.close());
  expect(client.getNegotiatedProtocolVersion()).toBe(version);

  /** The result, with its first text and its ids at hand. */
  async function call(args, { name = 'default', ...options } = {}) {
    const given = typeof args === 'string' ? { message: args } : args;
    const result = await client.callTool({ name, arguments: given }, options);
    const { 'runstream/run_id': run, 'runstream/session_id': session_id } = result._meta ?? {};
    return { ...result, text: result.content[0].text, run, session_id };
  }
  return { client, call, asked, faults };
}

export const accept = (content) => ({ action: 'accept', content });

/** What the tools of the model's latest request gave. */
export const resultsIn = (model) =>
  model.requests
    .at(-1)
    .messages.filter(({ role }) => role === 'tool')
    .map(({ content }) => content);
