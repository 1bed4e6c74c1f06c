// Compiled against the installed package, and never run.

import {
  emptyTranscript,
  partialOutput,
  reduceTranscript,
  Runstream,
  verifyWebhook,
} from '@runstream/sdk';
import { useSession, useSessions } from '@runstream/sdk/react';

const client = new Runstream({ baseUrl: 'http://127.0.0.1:7373', apiKey: 'key' });
const stream = await client.agents.stream('default', { task: 'Go' });
const { executionId } = await client.agents.execute('default', { task: 'Go' });
client.agents.streamExecution(executionId).close();
await client.sessions.stream('session', { message: 'More', onBusy: 'steer' });

await client.sessions.send('session', { message: 'Edited', parent: null });
await client.sessions.list({ q: 'invoice', pending: true, since: new Date() });
for await (const event of client.sessions.follow('session', { after: 'current' })) {
  if (event.type === 'session_updated') console.log(event.session.head, event.waiting[0]?.text);
  if (event.type === 'text_delta') console.log(event.run_id, event.text);
}

stream.on('textDelta', ({ delta, event }) => delta.length + event.seq);
stream.on('toolCall', ({ toolName, args }) => toolName.length + JSON.stringify(args).length);
stream.on('toolResult', ({ result, durationMs, isError }) => isError || result.length + durationMs);
stream.on('log', ({ type, title, content }) => type === 'warn' && title + content);
stream.on('delegationStarted', ({ delegationId, agentName }) => delegationId + agentName);
stream.on('delegationCompleted', ({ delegationId, result }) => delegationId + result);
stream.on('stepDiscarded', ({ error, retryInMs }) => error.code.length + retryInMs);
stream.on('paused', ({ reason, data }) => reason === 'approval' && stream.approve(data.callId));
stream.on('complete', ({ execution }) => execution.output?.length);
stream.on('error', ({ error }) => error.code);
stream.on('connectionChange', ({ connected }) => !connected);

let transcript = emptyTranscript;
for await (const event of stream) {
  if (event.type === 'text_delta') console.log(event.text);
  transcript = reduceTranscript(transcript, event);
}

export function useOutputs(): string[] {
  return useSession(client, 'session').turns.map((turn) => turn.transcript.output);
}

interface Plan {
  stops: { name: string; kind: 'museum' | 'park'; hours: number }[];
}
for await (const plan of stream.partialOutput<Plan>()) console.log(plan?.stops?.[0]?.hours);
// @ts-expect-error A field may not have been written yet.
console.log(partialOutput<Plan>(transcript)?.stops.length);

export function useTitles(): (string | null | undefined)[] {
  return useSessions(client, { q: 'invoice' }).sessions.map(({ title }) => title);
}

await client.tokens.create({ user: 'ann', agents: ['default'] });
const upload = await client.files.upload(new Uint8Array(1), { name: 'a', user: 'ann' });
const options = { instructions: 'Be brief.', model: 'small', tools: ['read_file'] };
await client.agents.execute('default', { task: 'Go', user: 'ann', files: [upload], options });
await client.sessions.create({ agent: 'default', user: 'ann', metadata: { pinned: true } });
console.log((await client.usage.list({ by: ['user', 'day'] })).data[0]?.cost_usd);
const webhook = await verifyWebhook('{}', new Headers(), 'whsec_');
if (webhook.type === 'run.input_requested') console.log(webhook.data.call_id);

// @ts-expect-error Only a user's token names agents.
await client.tokens.create({ sessionId: 'session', agents: ['default'] });
// @ts-expect-error There is no such grouping.
await client.usage.list({ by: 'week' });
// @ts-expect-error There is no such listener.
stream.on('text_delta', console.log);
// @ts-expect-error That listener has no such field.
stream.on('textDelta', ({ toolName }) => toolName);
// @ts-expect-error A session takes a `message`.
await client.sessions.stream('session', { task: 'More' });
// @ts-expect-error A token is for one of the two.
await client.tokens.create({ sessionId: 'session', executionId });
// @ts-expect-error There is no such status.
console.log((await stream.wait()).status === 'done');
