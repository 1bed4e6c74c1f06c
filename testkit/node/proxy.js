// A loopback TCP proxy that does to responses what bad networks do.

import { connect, createServer } from 'node:net';

import { listen } from './listen.js';

/**
 * @typedef {object} Request
 * @property {'sse' | 'websocket' | 'plain'} kind
 * @property {string} line Such as `GET /v1/runs?limit=1`.
 * @property {string} head The request line and headers.
 * @property {Promise<void>} closed Resolves when its connection has closed.
 *
 * @typedef {object} Fault
 * @property {number} [cutAfter] Drops the connection after this many bytes of the response.
 * @property {number} [stallAfter] Passes this many, then nothing, and keeps the connection open.
 * @property {number} [status] Answers with this status itself.
 */

/**
 * `fault` is asked about each request, and may be replaced at any time.
 * @param {{ url: string }} target Read anew for each connection.
 * @param {(request: Request) => Fault | undefined} [fault]
 */
export async function startProxy(target, fault = () => undefined) {
  const proxy = { fault, /** @type {Request[]} */ requests: [] };
  const server = createServer({ noDelay: true }, (client) => {
    const { hostname: host, port } = new URL(target.url);
    const upstream = connect({ host, port, noDelay: true });
    let current = {};
    let passed = 0;
    const closed = new Promise((resolve) => client.on('close', () => resolve()));

    // Clients do not pipeline, so each request's head begins a read.
    client.on('data', (bytes) => {
      const request = readHead(bytes.toString('latin1'));
      if (request) {
        proxy.requests.push(Object.assign(request, { closed }));
        [current, passed] = [proxy.fault(request) ?? {}, 0];
      }
      if (!current.status) return upstream.write(bytes);
      const headers = 'content-length: 0\r\nconnection: close';
      if (request) client.end(`HTTP/1.1 ${current.status} Blocked\r\n${headers}\r\n\r\n`);
    });
    upstream.on('data', (bytes) => {
      const room = Math.max(0, (current.cutAfter ?? current.stallAfter ?? Infinity) - passed);
      passed += bytes.length;
      if (client.writable && room > 0) client.write(bytes.subarray(0, room));
      if (passed > current.cutAfter) client.end();
    });
    upstream.on('close', () => passed > current.stallAfter || client.end());
    client.on('close', () => upstream.destroy());
    for (const socket of [client, upstream]) socket.on('error', () => socket.destroy());
  });
  return Object.assign(proxy, await listen(server));
}

function readHead(text) {
  const line = text.match(/^([A-Z]+ \S+) HTTP\/1\.1\r\n/)?.[1];
  if (!line) return undefined;
  const [head] = text.split('\r\n\r\n');
  if (/^upgrade: websocket/im.test(head)) return { kind: 'websocket', line, head };
  return { kind: /^accept: text\/event-stream/im.test(head) ? 'sse' : 'plain', line, head };
}
