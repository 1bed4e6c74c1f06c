// Checks what the server has signed, as the Standard Webhooks specification says.

import { invalid, RunstreamError } from './error.js';
import type { EventOf, InputRequest } from './wire.js';

interface WebhookRun {
  run_id: string;
  session_id: string | null;
  user: string | null;
  agent: string;
  /** That of the event which caused the webhook. */
  seq: number;
}

/** A run has ended or needs input. It holds no text of the conversation. */
export type WebhookEvent = { timestamp: string } & (
  | {
      type: 'run.completed' | 'run.failed' | 'run.cancelled';
      data: WebhookRun & Pick<EventOf<'run_completed'>, 'stop_reason'>;
    }
  | {
      type: 'run.input_requested';
      data: WebhookRun & Pick<InputRequest, 'call_id' | 'tool' | 'reason'>;
    }
);

type AnyHeaders = Headers | Record<string, string | string[] | undefined>;

/** How far the sender's clock may be from ours, and so for how long a request can be replayed. */
const TOLERANCE_SECONDS = 5 * 60;

/**
 * Gives the JSON of a webhook, or of a call to an HTTP tool, if `secret` has signed it. Otherwise it
 * rejects with `invalid_signature`. `body` must be exactly as it came, and not parsed.
 */
export async function verifyWebhook<Body = WebhookEvent>(
  body: string | Uint8Array,
  headers: AnyHeaders,
  secret: string,
): Promise<Body> {
  const key = await keyOf(secret);
  if (typeof body !== 'string' && !ArrayBuffer.isView(body)) {
    throw refused('The body must be the text or bytes that came, before any JSON parser.');
  }
  const header = (name: string) => headerOf(headers, `webhook-${name}`);
  const [id, timestamp, signatures] = [header('id'), header('timestamp'), header('signature')];
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS)) {
    throw refused('Its `webhook-timestamp` is not within 5 minutes of now.');
  }

  const content = new Blob([body as BlobPart]);
  const signed = await new Blob([`${id}.${timestamp}.`, content]).arrayBuffer();
  const expected = new Uint8Array(await crypto.subtle.sign('HMAC', key, signed));
  const isRight = (signature: string) =>
    signature.startsWith('v1,') && isSame(fromBase64(signature.slice(3)), expected);
  if (!signatures.split(' ').some(isRight)) throw refused('It was not signed with this secret.');
  return JSON.parse(await content.text()) as Body;
}

function refused(why: string): RunstreamError {
  const message = `The request cannot be verified. ${why}`;
  return new RunstreamError({ code: 'invalid_signature', message });
}

function headerOf(headers: AnyHeaders, name: string): string {
  const value: unknown =
    typeof headers.get === 'function'
      ? (headers as Headers).get(name)
      : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1];
  if (typeof value === 'string' && value !== '') return value;
  throw refused(`It has no \`${name}\` header.`);
}

function keyOf(secret: unknown): Promise<CryptoKey> {
  const bytes = fromBase64(typeof secret === 'string' ? secret.trim().replace(/^whsec_/, '') : '');
  if (bytes.length === 0) throw invalid('The secret must be base64, usually after `whsec_`.');
  return crypto.subtle.importKey('raw', bytes, { name: 'HMAC', hash: 'SHA-256' }, false, ['sign']);
}

/** Empty if it is not base64. */
function fromBase64(text: string) {
  try {
    return Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0));
  } catch {
    return new Uint8Array();
  }
}

/** It takes the same time wherever they differ. */
function isSame(given: Uint8Array, expected: Uint8Array): boolean {
  const difference = expected.reduce((all, byte, at) => all | (byte ^ (given[at] ?? 0)), 0);
  return difference === 0 && given.length === expected.length;
}
