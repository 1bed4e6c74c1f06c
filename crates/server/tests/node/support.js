// One server and one scripted model for each test file.

import { findRunstream, startModel, startServer } from '@runstream/testkit';
import { afterAll, beforeAll, expect, vi } from 'vitest';

export const noServer = !findRunstream();

const config = `
[agents.default]
model = "mock:m"
tools = ["read_file", "write_file", "ask_user"]
delegates = ["helper"]
retry_delay = "1ms"

[agents.helper]
model = "mock:m"
tools = ["read_file", "write_file"]
retry_delay = "1ms"
`;

export const READ = { call: 'read_file', args: { path: 'note.txt' } };
export const write = (path) => ({ call: 'write_file', args: { path, content: 'written' } });
export const REFUSED = { status: 401, message: 'The upstream key is wrong.' };
export const FILTERED = { finish: 'content_filter' };
export const PIXEL = 'data:image/png;base64,iVBORw0KGgo=';
/** A model that refuses every request with an image in it. */
export const withoutImages = (request) =>
  JSON.stringify(request).includes(PIXEL) ? [{ status: 400, message: 'Bad picture.' }] : ['Blind.'];
export const WEATHER = {
  name: 'weather',
  description: 'The weather in a city.',
  parameters: { type: 'object', properties: { city: { type: 'string' } } },
};

/** Requests to `site.server`, once that is set, with its key. */
export function keyedSite() {
  const site = {
    get headers() {
      return { authorization: `Bearer ${site.server.apiKey}` };
    },
    async call(path, body) {
      const headers = { ...site.headers, 'content-type': 'application/json' };
      const init = body ? { method: 'POST', body: JSON.stringify(body) } : {};
      return (await fetch(site.server.url + path, { headers, ...init })).json();
    },
  };
  return site;
}

/** `moreConfig` is added to the usual agents. */
export function useSite(moreConfig = '') {
  const site = Object.assign(keyedSite(), {
    /** The messages of the model's latest request. */
    seen: () => site.model.requests.at(-1).messages,
    /** Waits until the newest run has this status. */
    reaches: (status) =>
      vi.waitFor(async () => expect((await site.call('/v1/runs')).data[0].status).toBe(status), {
        timeout: 10_000,
      }),
  });
  beforeAll(async () => {
    site.model = await startModel();
    const files = { 'note.txt': 'The code is 4711.' };
    site.server = await startServer({ config: config + moreConfig, model: site.model, files });
  });
  afterAll(async () => {
    await site.server.close();
    await site.model.close();
  });
  return site;
}

export const until = (check) => vi.waitUntil(check, { timeout: 10_000, interval: 5 });
