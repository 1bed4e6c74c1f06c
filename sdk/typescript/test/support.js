import { startModel, startProxy, startServer } from '@runstream/testkit';
import { afterAll, beforeAll, onTestFinished } from 'vitest';

import { Runstream } from '../src/index.js';

const CONFIG = `
[agents.default]
model = "mock:m"
models = ["mock:large"]
tools = ["read_file", "write_file", "ask_user"]
ask = ["write_file"]
delegates = ["helper"]
retry_delay = "1ms"

[agents.helper]
model = "mock:m"
description = "Helps."
tools = ["write_file"]
ask = ["write_file"]
`;

/** The real schedule, a hundred times faster. */
export const QUICK = { reconnectDelaysMs: [10, 20, 40, 80, 100], pollIntervalMs: 20 };

/** One model and one server for the enclosing suite. */
export function serving(serverSettings = () => '', env = {}) {
  const site = {
    /** A client of the server, or of a proxy in front of it. */
    client(options = {}, { url } = site.server) {
      const apiKey = options.token ? undefined : site.server.apiKey;
      return new Runstream({ baseUrl: url, apiKey, ...QUICK, ...options });
    },
    async proxy(fault) {
      const proxy = await startProxy(site.server, fault);
      onTestFinished(proxy.close);
      return proxy;
    },
  };
  beforeAll(async () => {
    site.model = await startModel();
    const config = `[server]\n${serverSettings()}\n${CONFIG}`;
    const files = { 'note.txt': 'Milk' };
    site.server = await startServer({ config, model: site.model, files, env });
  });
  afterAll(async () => {
    await site.server?.close();
    await site.model.close();
  });
  return site;
}

/** The payloads that each of these listeners gets, by name. */
export function record(stream, ...names) {
  const heard = Object.fromEntries(names.map((name) => [name, []]));
  for (const name of names) stream.on(name, (payload) => heard[name].push(payload));
  return heard;
}

/** The next payload of a listener that passes the check. */
export function next(stream, name, check = () => true) {
  return new Promise((resolve) => stream.on(name, (payload) => check(payload) && resolve(payload)));
}

/** Deltas of several bytes a character, so that a cut can fall inside one. */
export function words(count, from = 0) {
  return Array.from({ length: count }, (_, index) => `é${from + index}🙂 `);
}

export function write(path, content = 'x') {
  return { call: 'write_file', args: { path, content } };
}

/** Whole numbers below a bound, the same on every run. */
export function seeded(seed) {
  return (bound) => (seed = (seed * 48_271) % 2_147_483_647) % bound;
}
