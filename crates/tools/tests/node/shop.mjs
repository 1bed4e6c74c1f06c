// An MCP server on the official SDK. Run as a program it speaks stdio, or with `--oauth` serves HTTP
// and prints its address.

import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

import {
  InvalidGrantError,
  InvalidTokenError,
} from '@modelcontextprotocol/sdk/server/auth/errors.js';
import { requireBearerAuth } from '@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js';
import { mcpAuthRouter } from '@modelcontextprotocol/sdk/server/auth/router.js';
import { createMcpExpressApp } from '@modelcontextprotocol/sdk/server/express.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { UrlElicitationRequiredError } from '@modelcontextprotocol/sdk/types.js';

const FORM = {
  type: 'object',
  properties: {
    name: { type: 'string', title: 'Name', description: 'As on the door', minLength: 2 },
    boxes: { type: 'integer', title: 'Boxes', minimum: 1, default: 1 },
    gift: { type: 'boolean', title: 'Gift' },
    speed: {
      type: 'string',
      title: 'Speed',
      oneOf: [
        { const: 'slow', title: 'By boat' },
        { const: 'fast', title: 'By air' },
      ],
    },
    extras: { type: 'array', title: 'Extras', items: { type: 'string', enum: ['card', 'bow'] } },
  },
  required: ['name'],
};

function newShop(orders = []) {
  const server = new McpServer({ name: 'shop', version: '1.0.0' });
  const add = (name, readOnlyHint, run) =>
    server.registerTool(name, { annotations: { readOnlyHint } }, async (extra) => ({
      content: [{ type: 'text', text: await run(extra) }],
    }));
  const ask = async (params, { requestId }, options) =>
    JSON.stringify(
      await server.server.elicitInput(params, { relatedRequestId: requestId, ...options }),
    );
  const form = { message: 'Where to? <b>Now</b>', requestedSchema: FORM };
  const page = {
    mode: 'url',
    message: 'Pay here.',
    url: 'https://pay.invalid/1',
    elicitationId: '1',
  };
  let isVerified = false;

  add('whoami', true, ({ authInfo }) => `${authInfo?.extra.person} with ${authInfo?.token}`);
  add('order', false, ({ authInfo }) => `Order ${orders.push(authInfo?.extra.person)}`);
  add('ship', false, (extra) => ask(form, extra));
  add('hurry', false, (extra) => ask(form, extra, { timeout: 1 }));
  add('pay', false, (extra) => ask(page, extra));
  add('verify', false, () => {
    if (isVerified) return 'Verified.';
    isVerified = true;
    throw new UrlElicitationRequiredError([page]);
  });
  const opening = add('open_cellar', true, () => {
    opening.remove();
    add('wine', true, () => 'Red.');
    return 'Open.';
  });
  server.registerResource('hours', 'shop://hours', { description: 'When we open' }, (uri) => ({
    contents: [{ uri: uri.href, text: 'Nine to five.' }],
  }));
  return server;
}

/** Whoever the link's `person` names consents. A code or a refresh token works once. */
function newAuthority(shop) {
  const [clients, codes] = [new Map(), new Map()];
  const issue = (person) => {
    const [access_token, refresh_token] = [`access-${randomUUID()}`, `refresh-${randomUUID()}`];
    shop.tokens.set(access_token, person).set(refresh_token, person);
    return { access_token, refresh_token, token_type: 'Bearer', expires_in: shop.lifetime };
  };
  const spend = (kept, key) => {
    const value = kept.get(key);
    if (!kept.delete(key)) throw new InvalidGrantError('It has been used.');
    return value;
  };
  return {
    clientsStore: {
      getClient: (id) => clients.get(id),
      registerClient: (client) => clients.set(client.client_id, client) && client,
    },
    authorize(client, { redirectUri, state, codeChallenge }, response) {
      const [code, { person = 'someone' }] = [randomUUID(), response.req.query];
      codes.set(code, { person, codeChallenge });
      const answer = person === 'nobody' ? { error: 'access_denied' } : { code };
      response.redirect(`${redirectUri}?${new URLSearchParams({ ...answer, state, extra: '1' })}`);
    },
    challengeForAuthorizationCode: (client, code) => codes.get(code)?.codeChallenge,
    exchangeAuthorizationCode: (client, code) => issue(spend(codes, code).person),
    exchangeRefreshToken(client, token) {
      shop.refreshes += 1;
      return issue(spend(shop.tokens, token));
    },
    verifyAccessToken(token) {
      if (!shop.tokens.has(token)) throw new InvalidTokenError('It is not known.');
      return { token, scopes: [], expiresAt: 2 ** 32, extra: { person: shop.tokens.get(token) } };
    },
  };
}

/** Serves streamable HTTP at `url`, and the older transport at `sseUrl`. */
export async function startShop({ oauth = false } = {}) {
  const app = createMcpExpressApp();
  const listener = app.listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const origin = `http://127.0.0.1:${listener.address().port}`;
  const shop = {
    url: `${origin}/mcp`,
    sseUrl: `${origin}/sse`,
    /** Who made each order. */
    orders: [],
    /** The person of each token that works. */
    tokens: new Map(),
    /** Of a new access token, in seconds. */
    lifetime: 3600,
    refreshes: 0,
    /** The people who have used each session. */
    people: new Map(),
    revoke: (kind) => shop.tokens.forEach((_, it) => it.startsWith(kind) && shop.tokens.delete(it)),
    close: () => listener.close().closeAllConnections(),
  };
  if (oauth) {
    const [provider, free] = [newAuthority(shop), { rateLimit: false }];
    const limits = {
      authorizationOptions: free,
      tokenOptions: free,
      clientRegistrationOptions: free,
    };
    const resourceMetadataUrl = `${origin}/.well-known/oauth-protected-resource`;
    app.use(mcpAuthRouter({ provider, issuerUrl: new URL(origin), ...limits }));
    app.use(requireBearerAuth({ verifier: provider, resourceMetadataUrl }));
  }
  const sessions = new Map();
  app.all('/mcp', async (request, response) => {
    const id = request.get('mcp-session-id');
    let transport = sessions.get(id);
    if (transport) {
      shop.people.set(id, new Set(shop.people.get(id)).add(request.auth?.extra.person));
    } else {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => sessions.set(id, transport),
      });
      await newShop(shop.orders).connect(transport);
    }
    await transport.handleRequest(request, response, request.body);
  });
  app.get('/sse', async (request, response) => {
    const transport = new SSEServerTransport('/messages', response);
    sessions.set(transport.sessionId, transport);
    await newShop(shop.orders).connect(transport);
  });
  app.post('/messages', (request, response) =>
    sessions.get(request.query.sessionId).handlePostMessage(request, response, request.body),
  );
  return shop;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  if (process.argv.includes('--oauth')) {
    console.log((await startShop({ oauth: true })).url);
    process.stdin.on('end', () => process.exit()).resume();
  } else {
    await newShop().connect(new StdioServerTransport());
  }
}
