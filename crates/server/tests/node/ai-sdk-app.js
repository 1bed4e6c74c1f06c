// An AI SDK endpoint that knows nothing of Runstream, on a scripted model.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

import { listen } from '@runstream/testkit';
import {
  convertToModelMessages,
  createUIMessageStream,
  dynamicTool,
  pipeUIMessageStreamToResponse,
  stepCountIs,
  streamText,
  tool,
  toUIMessageStream,
} from 'ai';
import { MockLanguageModelV4 } from 'ai/test';
import { z } from 'zod';

/** The parts of a model's text or reasoning. `more` is added to the last. */
export const block = (kind, id, deltas, more) => [
  { type: `${kind}-start`, id },
  ...deltas.map((delta) => ({ type: `${kind}-delta`, id, delta })),
  { type: `${kind}-end`, id, ...more },
];
export const says = (...deltas) => block('text', '0', deltas);

export function calls(toolName, id, input = {}, more = {}) {
  const text = JSON.stringify(input);
  return [
    { type: 'tool-input-start', id, toolName, ...more },
    ...[text.slice(0, 1), text.slice(1)].map((delta) => ({ type: 'tool-input-delta', id, delta })),
    { type: 'tool-input-end', id },
    { type: 'tool-call', toolCallId: id, toolName, input: text, ...more },
  ];
}

function toolsOf(app, writer) {
  const inputSchema = z.object({ city: z.string().optional() });
  const effect = (name, output) => (input) => app.effects.push([name, input]) && output;
  return {
    weather: tool({
      inputSchema,
      title: 'Weather',
      async *execute(input) {
        effect('weather')(input);
        writer.write({ type: 'data-card', id: 'card', data: { state: 'loading' } });
        yield { state: 'loading' };
        writer.write({ type: 'data-card', id: 'card', data: { state: 'done' } });
        writer.write({ type: 'data-toast', data: 'Found it', transient: true });
        yield { degrees: 21 };
      },
    }),
    count: tool({ inputSchema, execute: effect('count', '42') }),
    plugin: dynamicTool({ inputSchema, execute: effect('plugin', [1, null]) }),
    broken: tool({ inputSchema, execute: () => Promise.reject(new Error('It broke.')) }),
    pay: tool({ inputSchema, execute: effect('pay', { paid: true }) }),
    allowed: tool({ inputSchema, execute: effect('allowed', true) }),
    forbidden: tool({ inputSchema, execute: effect('forbidden', true) }),
    locate: tool({ inputSchema }),
  };
}

/** A promise among a script's parts holds the rest back until it resolves. */
async function* play(parts) {
  for (const part of parts) {
    if (part instanceof Promise) await part;
    else yield part;
  }
}

async function answer(app, { messages }, writer) {
  const model = new MockLanguageModelV4({
    supportedUrls: { '*/*': [/^https:/] },
    doStream() {
      const parts = app.steps.shift();
      const hasCalls = parts.some((part) => part.type === 'tool-call' && !part.providerExecuted);
      const usage = { inputTokens: { total: 10, cacheRead: 4 }, outputTokens: { total: 3 } };
      const finishReason = { unified: hasCalls ? 'tool-calls' : 'stop' };
      return {
        stream: ReadableStream.from(play([...parts, { type: 'finish', finishReason, usage }])),
      };
    },
  });
  const tools = toolsOf(app, writer);
  const { stream } = streamText({
    model,
    tools,
    messages: await convertToModelMessages(messages),
    toolApproval: {
      pay: 'user-approval',
      allowed: 'approved',
      forbidden: { type: 'denied', reason: 'Never.' },
    },
    experimental_toolApprovalSecret: 'a secret that only the app has, for signing',
    stopWhen: stepCountIs(app.maxSteps),
    onError() {},
  });
  const messageMetadata = ({ part }) =>
    ({ start: { by: { model: 'mock' } }, finish: { by: { ms: 5 }, totalUsage: part.totalUsage } })[
      part.type
    ];
  writer.merge(toUIMessageStream({ stream, tools, sendSources: true, messageMetadata }));
}

/**
 * `steps` are the model's next responses. While there are `streams`, the next of those is sent in
 * place of an answer, chunk by chunk.
 */
export async function startApp() {
  const app = {
    reset: () =>
      Object.assign(app, { steps: [], streams: [], bodies: [], effects: [], maxSteps: 9 }),
  };
  const server = createServer(async (request, response) => {
    const body = await json(request);
    app.bodies.push(body);
    app.closed = once(response, 'close');
    const stream =
      app.streams.length > 0
        ? ReadableStream.from(play(app.streams.shift()))
        : createUIMessageStream({
            originalMessages: body.messages,
            execute: ({ writer }) => answer(app, body, writer),
          });
    await pipeUIMessageStreamToResponse({ response, stream });
  });
  return Object.assign(app.reset(), await listen(server));
}
