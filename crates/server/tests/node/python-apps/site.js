// The two Python apps on one scripted model, and one server in front of both.

import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';

import { listen, startModel, startProxy, startServer } from '@runstream/testkit';
import { build } from 'esbuild';
import { afterAll, beforeAll, beforeEach } from 'vitest';

import { Client } from '../ag-ui-client.js';
import { startApp } from './apps.js';

/** The app, the path and the format of each agent. */
const AGENTS = {
  'pydantic-ai': ['pydantic_app', '/', 'ag-ui'],
  'pydantic-ai-vercel': ['pydantic_app', '/vercel', 'ai-sdk'],
  langgraph: ['langgraph_app', '/', 'ag-ui'],
  'langgraph-outcome': ['langgraph_app', '/outcome', 'ag-ui'],
};

/** LangGraph's adapter loses any arguments that come beside the tool's name. */
export const call = (tool, args) => ({ call: tool, args, split: 0 });

async function servePage() {
  const entryPoints = [fileURLToPath(new URL('page.js', import.meta.url))];
  const { outputFiles } = await build({ entryPoints, bundle: true, write: false });
  const server = createServer((request, response) => {
    const isScript = request.url === '/page.js';
    response.setHeader('content-type', isScript ? 'text/javascript' : 'text/html');
    response.end(isScript ? outputFiles[0].text : '<body><script src="/page.js"></script>');
  });
  return listen(server);
}

export function useApps() {
  const [apps, proxies] = [{}, {}];
  const site = {
    async post(path, body) {
      const headers = { ...site.headers, 'content-type': 'application/json' };
      const init = { method: 'POST', headers, body: JSON.stringify(body) };
      return (await fetch(site.server.url + path, init)).json();
    },
    get headers() {
      return { authorization: `Bearer ${site.server.apiKey}` };
    },
    /** The address of the app itself. */
    endpoint: (name) => apps[AGENTS[name][0]].url + AGENTS[name][1],
    client(name, threadId = randomUUID()) {
      const url = `${site.server.url}/v1/agents/${name}/ag-ui`;
      return new Client({ url, headers: site.headers, threadId });
    },
    /** In this test, the app's side effects, and how many requests the server has sent it. */
    orders: (name) => apps[AGENTS[name][0]].orders,
    requests: (name) => proxies[AGENTS[name][0]].requests.length,
    lastRequest: (name) => proxies[AGENTS[name][0]].requests.at(-1),
    /** What the model was last told, apart from its instructions. */
    seen: () =>
      site.model.requests
        .at(-1)
        .messages.filter(({ role, content }) => role !== 'system' && content)
        .map(({ content }) => content),
  };
  beforeAll(async () => {
    [site.model, site.page] = await Promise.all([startModel(), servePage()]);
    const start = async (module) => {
      apps[module] = await startApp(module, site.model);
      proxies[module] = await startProxy(apps[module]);
    };
    await Promise.all(['pydantic_app', 'langgraph_app'].map(start));
    const agents = Object.entries(AGENTS).map(
      ([name, [module, path, format]]) =>
        `[agents.${name}]\nurl = "${proxies[module].url}${path}"\nformat = "${format}"`,
    );
    const config = [`[server]\nallowed_origins = ["${site.page.url}"]`, ...agents].join('\n');
    site.server = await startServer({ config });
  }, 90_000);
  beforeEach(() => {
    for (const module in apps) apps[module].orders.length = proxies[module].requests.length = 0;
  });
  afterAll(async () => {
    const parts = [site.server, site.model, site.page, ...[apps, proxies].flatMap(Object.values)];
    await Promise.all(parts.map((part) => part?.close()));
  });
  return site;
}
