// A scripted Chat Completions upstream.

import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

import { listen } from './listen.js';

/**
 * One piece of a response:
 * - a string is a text delta, and `{ reasoning }` a delta of thinking;
 * - `{ call, args }` calls the tool named `call`, with `split` characters of `args` beside the name;
 * - `{ text, cite }` says a text and cites each `{ url, title, quote }` for it;
 * - `{ search, found }` is a search that the provider ran, with the `{ url, title }` that it found;
 * - `{ image, mediaType }` is an image that the model made, in base64;
 * - a promise, such as a `gate()`, holds the rest back until it resolves;
 * - `{ status, message }` fails: as an HTTP error if it is first, or else inside the stream;
 * - `{ cut: true }` drops the connection, and `{ finish }` sets the finish reason.
 * @typedef {string | Promise<unknown> | object} Piece
 */

/** A promise that resolves when its `open` is called. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

/** The text of a request's latest message with this role. */
export function lastText(request, role = 'user') {
  const { content = '' } = request.messages.findLast((message) => message.role === role) ?? {};
  return Array.isArray(content) ? content.map((part) => part.text ?? '').join('') : content;
}

/**
 * `respond` gets each request's body. Replace it at any time, or call `model.script`.
 * A body in `requests` gains `closed`, a promise of whether the response was read to its end.
 * @param {(request: object) => Piece[]} [respond]
 */
export async function startModel(respond = () => ['Hello.']) {
  const model = {
    respond,
    requests: [],
    /** Gives these responses in order, and an error after the last. */
    script(...responses) {
      model.respond = () => responses.shift() ?? [{ status: 400, message: 'The script is over.' }];
    },
  };
  const server = createServer(async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (!body) return;
    body.closed = new Promise((resolve) => {
      response.on('close', () => resolve(response.writableEnded));
    });
    await play(model.respond(body), response, model.requests.push(body));
  });
  const { url, close } = await listen(server);
  return Object.assign(model, { url: `${url}/v1`, close });
}

async function play(pieces, response, number) {
  if (pieces[0]?.status) {
    response.writeHead(pieces[0].status, { 'content-type': 'application/json' });
    return response.end(JSON.stringify({ error: { message: pieces[0].message } }));
  }
  response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
  const send = (frame) => response.write(`data: ${JSON.stringify(frame)}\n\n`);
  const chunk = (delta, finish_reason = null) => {
    const choices = [{ index: 0, delta, finish_reason }];
    send({ id: `chatcmpl-${number}`, object: 'chat.completion.chunk', choices });
  };
  let calls = 0;
  let finish;
  let [said, searches] = [0, 0];
  const say = (content) => {
    said += [...content].length;
    chunk({ content });
  };
  const cite = ({ text, cite: sources }) => {
    const place = { start_index: said, end_index: said + [...text].length };
    const citations = sources.map(({ quote, ...page }) => ({ ...page, content: quote, ...place }));
    say(text);
    chunk({ annotations: citations.map((it) => ({ type: 'url_citation', url_citation: it })) });
  };
  const search = ({ search: query, found: results = [] }) => {
    const call = { index: searches++, type: 'search', arguments: JSON.stringify({ query }) };
    chunk({ executed_tools: [{ ...call, output: '', search_results: { results } }] });
  };
  const draw = ({ image, mediaType = 'image/png' }) => {
    const url = `data:${mediaType};base64,${image}`;
    chunk({ images: [{ type: 'image_url', image_url: { url } }] });
  };
  for (const piece of pieces) {
    if (typeof piece === 'string') say(piece);
    else if (piece instanceof Promise) await piece;
    else if (piece.cite) cite(piece);
    else if (piece.search) search(piece);
    else if (piece.image) draw(piece);
    else if (piece.reasoning) chunk({ reasoning_content: piece.reasoning });
    else if (piece.finish) finish = piece.finish;
    else if (piece.cut) return response.socket?.end();
    else if (piece.status) {
      send({ error: { code: piece.status, message: piece.message } });
      return response.end();
    } else {
      const [index, text] = [calls++, JSON.stringify(piece.args ?? {})];
      const called = { name: piece.call, arguments: text.slice(0, piece.split ?? 1) };
      const id = `upstream_${number}_${index}`;
      chunk({ tool_calls: [{ index, id, type: 'function', function: called }] });
      chunk({ tool_calls: [{ index, function: { arguments: text.slice(piece.split ?? 1) } }] });
    }
  }
  chunk({}, finish ?? (calls > 0 ? 'tool_calls' : 'stop'));
  send({ choices: [], usage: { prompt_tokens: 10, completion_tokens: pieces.length } });
  response.end('data: [DONE]\n\n');
}
