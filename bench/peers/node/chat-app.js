// An AI SDK chat endpoint. Given the address of a Redis, it makes its streams resumable as the AI
// SDK's guide "Chatbot Resume Streams" does, with a Map in place of that guide's database.
// Given the address of a Durable Streams server, it writes each answer there with that project's
// transport, and replies with what it reads back.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { toDurableStreamResponse } from '@durable-streams/aisdk-transport';
import { stream as readDurableStream } from '@durable-streams/client';
import {
  convertToModelMessages,
  generateId,
  pipeUIMessageStreamToResponse,
  streamText,
  toUIMessageStream,
  UI_MESSAGE_STREAM_HEADERS,
} from 'ai';
import { createResumableStreamContext } from 'resumable-stream';

const model = createOpenAICompatible({ name: 'bench', baseURL: process.argv[2] })('bench');
const streams = process.env.REDIS_URL && createResumableStreamContext({ waitUntil: null });
const durableStreams = process.env.DURABLE_STREAMS_URL;
const chats = new Map();

async function send(request, response) {
  const { id, messages } = await json(request);
  const { stream } = streamText({ model, messages: await convertToModelMessages(messages) });
  if (!streams && !durableStreams) {
    return pipeUIMessageStreamToResponse({ response, stream: toUIMessageStream({ stream }) });
  }
  const chunks = toUIMessageStream({
    stream,
    originalMessages: messages,
    generateMessageId: generateId,
    onEnd: ({ messages }) => void chats.set(id, { messages }),
  });
  if (durableStreams) {
    const activeStreamId = generateId();
    const writeUrl = `${durableStreams}/${activeStreamId}`;
    await toDurableStreamResponse({ source: chunks, stream: { writeUrl } });
    chats.set(id, { messages, activeStreamId });
    return relay(activeStreamId, response);
  }
  pipeUIMessageStreamToResponse({
    response,
    stream: chunks,
    async consumeSseStream({ stream }) {
      const activeStreamId = generateId();
      chats.set(id, { messages, activeStreamId });
      await streams.createNewResumableStream(activeStreamId, () => stream);
    },
  });
}

async function resume(request, response) {
  const active = chats.get(request.url.split('/').at(-2))?.activeStreamId;
  if (active && durableStreams) return relay(active, response);
  const stream = active && (await streams.resumeExistingStream(active));
  if (!stream) return response.writeHead(204).end();
  response.writeHead(200, UI_MESSAGE_STREAM_HEADERS);
  for await (const text of stream) response.write(text);
  response.end();
}

/** Reads as the transport does in a browser, and sends each chunk on as the AI SDK would. */
async function relay(streamId, response) {
  const url = `${durableStreams}/${streamId}`;
  const stream = await readDurableStream({ url, live: 'sse', json: true });
  response.writeHead(200, UI_MESSAGE_STREAM_HEADERS);
  for await (const chunk of stream.jsonStream()) {
    response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  }
  response.end('data: [DONE]\n\n');
}

const server = createServer((request, response) =>
  (request.method === 'POST' ? send : resume)(request, response),
);
server.listen(0, '127.0.0.1', () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
