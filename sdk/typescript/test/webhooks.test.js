import { Webhook } from 'standardwebhooks';
import { describe, expect, test } from 'vitest';

import { verifyWebhook } from '../src/index.js';

const SECRET = `whsec_${btoa('a secret that is only for this test')}`;
const BODY = '{"type": "run.completed", "data": {"user": "Zoë"}}';

/** The headers that the specification's own library gives. */
function signed({ secret = SECRET, minutes = 0 } = {}) {
  const time = new Date(Date.now() + minutes * 60_000);
  return {
    'webhook-id': 'msg_1',
    'webhook-timestamp': String(Math.floor(time / 1000)),
    'webhook-signature': new Webhook(secret).sign('msg_1', time, BODY),
  };
}

describe('`verifyWebhook`', () => {
  const other = { secret: `whsec_${btoa('another secret, just as long as it')}` };

  test('takes text or bytes, any form of headers, and one right signature among several', async () => {
    const headers = signed();
    const capitals = Object.entries(headers).map(([name, value]) => [name.toUpperCase(), value]);
    const several = `v2,x v1,%% ${signed(other)['webhook-signature']} ${headers['webhook-signature']}`;
    for (const request of [
      [BODY, headers, SECRET],
      [Buffer.from(BODY), new Headers(headers), SECRET],
      [BODY, Object.fromEntries(capitals), SECRET.replace('whsec_', '')],
      [BODY, { ...headers, 'webhook-signature': several }, SECRET],
    ]) {
      expect(await verifyWebhook(...request)).toEqual(JSON.parse(BODY));
    }
  });

  test.each([
    ['a changed body', `${BODY} `, signed(), 'not signed with this secret'],
    ['a changed id', BODY, { ...signed(), 'webhook-id': 'msg_2' }, 'not signed'],
    ['another secret', BODY, signed(other), 'not signed'],
    ['an empty signature', BODY, { ...signed(), 'webhook-signature': 'v1,' }, 'not signed'],
    ['an old request', BODY, signed({ minutes: -6 }), 'within 5 minutes'],
    ['one from the future', BODY, signed({ minutes: 60 }), 'within 5 minutes'],
    ['a time that is no number', BODY, { ...signed(), 'webhook-timestamp': 'now' }, '5 minutes'],
    ['no headers', BODY, {}, 'no `webhook-id`'],
    ['a parsed body', JSON.parse(BODY), signed(), 'before any JSON parser'],
  ])('refuses %s', async (_, body, headers, why) => {
    const refusal = { code: 'invalid_signature', message: expect.stringContaining(why) };
    await expect(verifyWebhook(body, headers, SECRET)).rejects.toMatchObject(refusal);
  });

  test.each([undefined, '', 'whsec_', 'not base64!'])('refuses the secret %j', async (secret) => {
    await expect(verifyWebhook(BODY, signed(), secret)).rejects.toThrow('must be base64');
  });
});
