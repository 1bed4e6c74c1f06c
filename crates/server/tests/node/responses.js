// The official client's Responses API, on a test site.

import OpenAI from 'openai';

import { WEATHER } from './support.js';

export const tools = [{ type: 'function', ...WEATHER }];
export const weather = (city) => ({ call: 'weather', args: { city } });
export const runOf = ({ id }) => id.replace('resp_', 'run_');
export const callsOf = ({ output }) => output.filter(({ type }) => type === 'function_call');
export const outputFor = ({ call_id }, output) => ({
  type: 'function_call_output',
  call_id,
  output,
});
export const textOf = (events) =>
  events
    .flatMap(({ type, delta }) => (type === 'response.output_text.delta' ? delta : []))
    .join('');

export function responsesOf(site) {
  const api = (apiKey = site.server.apiKey) =>
    new OpenAI({ baseURL: `${site.server.url}/v1`, apiKey, maxRetries: 0 }).responses;
  const ask = (more) => ({ model: 'default', input: 'Hi', ...more });
  return {
    api,
    ask,
    create: (more, options) => api().create(ask(more), options),
    /** What the model's latest request says in these roles. */
    said: (...roles) =>
      site.seen().flatMap(({ role, content }) => (roles.includes(role) ? [content] : [])),
  };
}

/** A stream's events, to its end or through the first that has this type. The rest is not read. */
export async function read(stream, lastType) {
  const events = [];
  for await (const event of await stream) {
    events.push(event);
    if (event.type === lastType) break;
  }
  return events;
}
