// The Durable Streams server for Node, with its streams in files under the given directory.
import { DurableStreamTestServer } from '@durable-streams/server';

const dataDir = process.argv[2];
if (!dataDir) throw new Error('Usage: node durable-streams-server.js DATA_DIR');

// The server logs with `console.info`, and standard output is only for the address.
console.info = console.error;
const server = new DurableStreamTestServer({ host: '127.0.0.1', port: 0, dataDir });
console.log(`Listening on ${await server.start()}`);
