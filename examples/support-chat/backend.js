// Serves the page, mints its tokens and hosts the agent's tools. Events do not pass through here.

import { createHash, randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';

import { Runstream } from '@runstream/sdk';
import { build } from 'esbuild';
import express from 'express';
import { Webhook } from 'standardwebhooks';

const PAGE = fileURLToPath(new URL('page', import.meta.url));

export async function backend({ runstreamUrl, apiKey, toolSecret, shop }) {
  const runstream = new Runstream({ baseUrl: runstreamUrl, apiKey });
  const app = express();

  const bundle = { bundle: true, minify: true, format: 'esm', jsx: 'automatic', write: false };
  const { outputFiles } = await build({ entryPoints: [`${PAGE}/chat.jsx`], ...bundle });
  app.get('/chat.js', (_, response) => response.type('js').send(outputFiles[0].text));
  app.use(express.static(PAGE));

  // Making a customer's session again changes nothing, so a reload finds the same conversation.
  app.post('/api/chat', async (request, response) => {
    const customerId = customerOf(request, response);
    const { id: sessionId } = await runstream.sessions.create({
      id: `support-${customerId}`,
      agent: 'support',
      context: { customerId },
    });
    const scopes = ['read', 'send', 'cancel', 'approve'];
    const { token } = await runstream.tokens.create({ sessionId, scopes });
    response.json({ baseUrl: runstreamUrl, sessionId, token });
  });

  const webhook = new Webhook(toolSecret);
  const signed = [
    express.text({ type: 'application/json' }),
    (request, response, next) => {
      try {
        request.body = webhook.verify(request.body, request.headers);
      } catch {
        return response.status(401).send('The signature is not valid.');
      }
      next();
    },
  ];

  // `context` is what this backend gave the session. Neither the model nor the page can change it.
  app.post('/tools/list_orders', signed, ({ body }, response) => {
    response.json(shop.ordersOf(body.context.customerId));
  });
  app.post('/tools/refund', signed, ({ body }, response) => {
    response.type('text').send(shop.refund(body.context.customerId, body.arguments.order));
  });

  return app;
}

/** Stands in for your login: each browser is one customer. */
function customerOf(request, response) {
  const secret = request.headers.cookie?.match(/(?:^|; )login=([\w-]+)/)?.[1] ?? randomUUID();
  response.cookie('login', secret, { httpOnly: true, sameSite: 'strict' });
  return createHash('sha256').update(secret).digest('hex').slice(0, 24);
}
