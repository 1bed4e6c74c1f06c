// Driving a server's runs as a back end would, for the tests of MCP servers' requests.

import { setTimeout } from 'node:timers/promises';

export async function send(server, method, path, body) {
  const headers = { authorization: `Bearer ${server.apiKey}`, 'content-type': 'application/json' };
  const response = await fetch(`${server.url}/v1/${path}`, {
    method,
    headers,
    body: JSON.stringify(body),
  });
  const text = await response.text();
  return { code: response.status, ...(text && JSON.parse(text)) };
}

/** The run, once it has ended or waits for someone. */
export async function settled(server, id) {
  for (;;) {
    const run = await send(server, 'GET', `runs/${id}`);
    if (run.code !== 200) throw new Error(JSON.stringify(run));
    if (run.pending?.length || ['completed', 'failed', 'cancelled'].includes(run.status))
      return run;
    await setTimeout(20);
  }
}

export async function start(server, input, user) {
  const { id } = await send(server, 'POST', 'agents/default/runs', { input, user });
  return settled(server, id);
}

/** Decides the run's first request. */
export function decide(server, run, decision) {
  const decisions = [{ call_id: run.pending[0].call_id, ...decision }];
  return send(server, 'POST', `runs/${run.id}/resume`, { decisions });
}
