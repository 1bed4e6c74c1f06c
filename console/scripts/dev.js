// Usage: npm run dev --workspace console [SERVER_URL [PORT]]
//
// Serves the console, bundled anew on each reload, in front of a running server.

import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';

import { bundle, ROOT } from './bundle.js';

const [server = 'http://127.0.0.1:7373', ownPort = 7374] = process.argv.slice(2);
const { hostname: host, port } = new URL(server);

const front = createServer(async (incoming, response) => {
  const fail = (error) =>
    (response.headersSent ? response : response.writeHead(502)).end(`${error}`);
  const { url: path, method, headers } = incoming;
  if (path !== '/') {
    const relayed = request({ host, port, path, method, headers }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    // The page loses its connection when the server is down, as it would with nothing in between.
    return incoming.pipe(relayed).on('error', () => response.destroy());
  }
  await bundle(join(ROOT, 'console')).then(({ page, policy }) => {
    response.writeHead(200, { 'content-type': 'text/html', 'content-security-policy': policy });
    response.end(page);
  }, fail);
});

front.on('upgrade', ({ url, headers }, socket) => {
  const upstream = connect({ host, port });
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  upstream.write(`GET ${url} HTTP/1.1\r\n${lines.join('')}\r\n`);
  socket.on('error', () => upstream.destroy()).pipe(upstream);
  upstream.on('error', () => socket.destroy()).pipe(socket);
});

front.listen(Number(ownPort), '127.0.0.1', () => {
  console.log(`Listening on http://127.0.0.1:${front.address().port}`);
});
