import { once } from 'node:events';

/**
 * Listens on a free loopback port. `close` also ends the connections that are still open.
 * @param {import('node:net').Server} server
 */
export async function listen(server) {
  const sockets = new Set();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const dropAll = () => sockets.forEach((socket) => socket.destroy());
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    dropAll,
    async close() {
      if (!server.listening) return;
      const closed = once(server.close(), 'close');
      dropAll();
      await closed;
    },
  };
}
