import { describe, expect, test } from 'vitest';

import { block, calls, says } from './ai-sdk-app.js';
import { useApp } from './ai-sdk-site.js';
import { noServer, PIXEL } from './support.js';

const meta = (value) => ({ providerMetadata: { mock: { value } } });
const step = (...chunks) => [{ type: 'start-step' }, ...chunks, { type: 'finish-step' }];
const whole = (...chunks) => [{ type: 'start' }, ...chunks, { type: 'finish' }];

describe.skipIf(noServer)(
  'an AI SDK app and its page cannot tell that the server is between',
  () => {
    const site = useApp();

    test('with every kind of part, over several turns', async () => {
      const search = { providerExecuted: true, dynamic: true };
      const chat = await site.expectNoDifference(
        async (chat, app) => {
          app.steps = [
            [
              { type: 'reasoning-start', id: 'r', ...meta('item') },
              { type: 'reasoning-delta', id: 'r', delta: 'Let me ', ...meta('item') },
              { type: 'reasoning-delta', id: 'r', delta: 'see.', ...meta('item') },
              { type: 'reasoning-delta', id: 'r', delta: '', ...meta('signature') },
              { type: 'reasoning-end', id: 'r' },
              ...block('reasoning', 'hidden', [], meta('encrypted')),
              ...says('Look', 'ing.'),
              ...calls('search', 's', { query: 'Oslo' }, search),
              {
                type: 'tool-result',
                toolCallId: 's',
                toolName: 'search',
                result: [],
                ...search,
                ...meta(1),
              },
              {
                type: 'source',
                sourceType: 'url',
                id: 'u',
                url: 'https://example.com/',
                title: 'U',
              },
              {
                type: 'source',
                sourceType: 'document',
                id: 'd',
                mediaType: 'text/plain',
                title: 'D',
              },
              ...block('text', '1', ['Found.'], meta('cited')),
              ...block('text', '2', ['More.']),
              ...calls('count', 'c', {}, meta('thought')),
              ...calls('plugin', 'p'),
              ...calls('broken', 'b'),
              ...calls('count', 'invalid', { city: 7 }),
              ...calls('allowed', 'a'),
              ...calls('forbidden', 'f'),
            ],
            calls('weather', 'c', { city: 'Oslo' }),
            [
              {
                type: 'file',
                mediaType: 'image/png',
                data: { type: 'data', data: 'A'.repeat(50_000) },
              },
              {
                type: 'reasoning-file',
                mediaType: 'image/png',
                data: { type: 'data', data: 'AAAA' },
              },
              { type: 'custom', kind: 'mock.mark', ...meta('custom') },
              ...says('It is ', 'warm. ', 'é'.repeat(40_000)),
            ],
            says('A pixel.'),
            says('Bye.'),
          ];
          await chat.sendMessage({ text: 'The weather?', metadata: { typedIn: 3 } });
          const parts = [
            { type: 'file', mediaType: 'image/png', url: PIXEL, filename: 'p.png', ...meta('low') },
            { type: 'file', mediaType: 'application/pdf', url: 'https://example.com/a.pdf' },
            { type: 'file', mediaType: 'text/plain', url: 'data:text/plain;base64,SGk=' },
            { type: 'data-selection', id: 'rows', data: [1, 2] },
            { type: 'text', text: 'And these?', ...meta('cache') },
          ];
          await chat.sendMessage({ parts }, { body: { model: 'large', tools: ['search'] } });
          await chat.sendMessage({ parts: [parts[1]] });
        },
        { body: { temperature: 9, system: 'Be kind.', user: 'theirs', project: { id: 4 } } },
      );
      const kinds = new Set(chat.messages[1].parts.map(({ type, state }) => state ?? type));
      expect([...kinds].sort().join(' ')).toBe(
        'custom data-card done file output-available output-denied output-error reasoning-file ' +
          'source-document source-url step-start',
      );
      expect(chat.heard).toContainEqual({ type: 'data-toast', data: 'Found it', transient: true });
      const { summary } = await site.call(`/v1/runs/${chat.messages[1].id}`);
      expect(summary.usage).toMatchObject({
        input_tokens: 30,
        output_tokens: 9,
        cache_read_tokens: 12,
      });
    });

    test('with signed approvals, denials and tools of the page', async () => {
      await site.expectNoDifference(async (chat, app) => {
        app.steps = [
          [...calls('pay', 'yes', { city: 'Oslo' }), ...calls('pay', 'no'), ...calls('count', 'c')],
          says('Paid once.'),
          [...calls('locate', 'lost', { city: 'Rome' }), ...says('Asking.')],
          says('Lost.'),
          calls('locate', 'found'),
          says('Found.'),
        ];
        await chat.sendMessage({ text: 'Pay.' }, { body: { turn: 1 } });
        const [yes, no] = chat.parts.map((part) => part.approval?.id);
        await chat.addToolApprovalResponse({ id: yes, approved: true });
        const options = { body: { turn: 2 } };
        await chat.addToolApprovalResponse({
          id: no,
          approved: false,
          reason: 'Too much.',
          options,
        });
        await chat.endsWith('Paid once.');
        expect(app.effects.map(([name]) => name)).toEqual(['count', 'pay']);
        for (const end of ['Lost.', 'Found.']) {
          await chat.sendMessage({ text: 'Where am I?' });
          await chat.endsWith(end);
        }
      });
    });

    test('when the app stops after each step, and the page has it go on', async () => {
      await site.expectNoDifference(async (chat, app) => {
        app.maxSteps = 1;
        const turn = (end) => [
          calls('count', 'a'),
          calls('locate', 'b'),
          calls('count', 'c'),
          says(end),
        ];
        app.steps = [...turn('One.'), says('Two.'), ...turn('Three.'), ...turn('Four.')];
        await chat.sendMessage({ text: 'First' });
        await chat.endsWith('One.');
        await chat.sendMessage({ text: 'Second' });
        for (const end of ['Three.', 'Four.']) {
          await chat.regenerate();
          await chat.endsWith(end);
        }
        expect(chat.messages).toHaveLength(4);
      });
    });

    test('with regenerating and editing', async () => {
      await site.expectNoDifference(async (chat, app) => {
        app.steps = ['1', '2', '3', '4', '5', '6'].map((text) => says(text));
        await chat.sendMessage({ text: 'A' });
        await chat.sendMessage({ text: 'B' });
        await chat.regenerate();
        await chat.sendMessage({ text: 'C', messageId: chat.messages[2].id });
        await chat.regenerate({ messageId: chat.messages[1].id });
        await chat.sendMessage({ text: 'D' });
        expect(app.bodies.at(-1).messages.map(({ parts }) => parts.at(-1).text)).toEqual([
          'A',
          '5',
          'D',
        ]);
      });
    });

    test('when the page sends only its last message, and the app names its answers', async () => {
      const prepareSendMessagesRequest = ({ id, messages, trigger, messageId }) => ({
        body: { id, message: messages.at(-1), trigger, messageId },
      });
      const named = (messageId) => [{ type: 'start', messageId }, ...whole(...says(messageId))];
      await site.expectNoDifference(
        async (chat, app) => {
          app.streams = ['first', 'second', 'third'].map(named);
          await chat.sendMessage({ id: 'question', parts: [{ type: 'text', text: 'A' }] });
          await chat.sendMessage({ text: 'B' });
          await chat.regenerate({ messageId: chat.lastMessage.id });
          expect(app.bodies).toMatchObject([
            { message: { id: 'question' } },
            {},
            { messageId: 'second' },
          ]);
        },
        { prepareSendMessagesRequest },
      );
    });

    const [startA, ...a] = block('text', 'a', ['A1 ', 'A2']);
    const [startB, ...b] = block('text', 'b', ['B1 ', 'B2']);
    const call = { toolCallId: 'c', toolName: 'run', providerExecuted: true };
    const input = { type: 'tool-input-available', ...call, input: 'ls' };
    const output = { type: 'tool-output-available', toolCallId: 'c', output: '{"a":1}' };
    test.each([
      ['merged texts', whole(startA, a[0], startB, b[0], a[1], b[1], a[2], b[2])],
      ['a text across a call and a step', whole(startA, a[0], input, ...step(a[1], output), a[2])],
      [
        'data before and after',
        [{ type: 'data-a', data: 1 }, ...whole(), { type: 'data-a', data: null }],
      ],
      [
        'a step taken back',
        whole(...step(...says('No'), input, { type: 'reset-step' }, ...says('Yes'))),
      ],
      ['empty steps', whole(...step(), ...step(...says('Hi')), ...step())],
      ['the output limit', [...says('Cut'), { type: 'finish', finishReason: 'length' }]],
      ['a filter', [...says('Hm'), { type: 'finish', finishReason: 'content-filter' }]],
      [
        'steering',
        whole({ type: 'steering-message', id: 's', parts: [{ type: 'text', text: 'Go' }] }),
      ],
    ])('with a stream that is written by hand: %s', async (_, chunks) => {
      await site.expectNoDifference(async (chat, app) => {
        app.streams = [chunks, chunks];
        await chat.sendMessage({ text: 'A' });
        await chat.sendMessage({ text: 'B' });
      });
    });

    test('when the app reports an error, and the chat goes on', async () => {
      await site.expectNoDifference(async (chat, app) => {
        app.streams = [
          [...step(...says('So far')), { type: 'error', errorText: 'Out of credit.' }],
        ];
        app.steps = [says('Better.')];
        await chat.sendMessage({ text: 'A' });
        expect(chat.error.message).toBe('Out of credit.');
        await chat.sendMessage({ text: 'B' });
      });
    });
  },
);
