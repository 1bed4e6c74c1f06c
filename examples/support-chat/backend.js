// Serves the page and mints its tokens. Chats, messages and files do not pass through here.

import { createHash, randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';

import { Runstream } from '@runstream/sdk';
import { build } from 'esbuild';
import express from 'express';

const PAGE = fileURLToPath(new URL('page', import.meta.url));

export async function backend({ runstreamUrl, apiKey, shop }) {
  const runstream = new Runstream({ baseUrl: runstreamUrl, apiKey });
  const app = express();

  const bundle = { bundle: true, minify: true, format: 'esm', jsx: 'automatic', write: false };
  const { outputFiles } = await build({ entryPoints: [`${PAGE}/app.jsx`], ...bundle });
  app.get('/app.js', (_, response) => response.type('js').send(outputFiles[0].text));
  app.use(express.static(PAGE));

  app.post('/api/token', async (request, response) => {
    const user = customerOf(request, response);
    await runstream.users.setSecret(user, 'SHOP_KEY', shop.keyOf(user));
    const scopes = ['read', 'send', 'cancel', 'approve'];
    const { token } = await runstream.tokens.create({ user, agents: ['support'], scopes });
    response.json({ baseUrl: runstreamUrl, token });
  });

  // A refund's card shows the shop's own figures, whatever the model has said.
  app.get('/api/orders', (request, response) => {
    response.json(shop.ordersOf(customerOf(request, response)));
  });

  app.use('/shop', shop.api());
  // Express would otherwise send the customer the error, with its stack.
  app.use((error, request, response, next) => {
    console.error(`${request.path}: ${error.message}`);
    if (response.headersSent) next(error);
    else response.status(503).type('text').send('Support is not available.');
  });
  return app;
}

/** Stands in for your login: each browser is one customer. */
function customerOf(request, response) {
  const secret = request.headers.cookie?.match(/(?:^|; )login=([\w-]+)/)?.[1] ?? randomUUID();
  response.cookie('login', secret, { httpOnly: true, sameSite: 'strict' });
  return createHash('sha256').update(secret).digest('hex').slice(0, 24);
}
