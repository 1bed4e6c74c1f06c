// AG-UI frames for a scripted endpoint, and responses that use every kind.

export const frame = (type, fields) => ({ type, ...fields });
export const start = (messageId, more) => frame('TEXT_MESSAGE_START', { messageId, ...more });
export const delta = (messageId, delta, more) =>
  frame('TEXT_MESSAGE_CONTENT', { messageId, delta, ...more });
export const end = (messageId, more) => frame('TEXT_MESSAGE_END', { messageId, ...more });
export const says = (id, text) => [start(id), delta(id, text), end(id)];
export const calls = (toolCallId, toolCallName, delta = '{}') => [
  frame('TOOL_CALL_START', { toolCallId, toolCallName }),
  frame('TOOL_CALL_ARGS', { toolCallId, delta }),
  frame('TOOL_CALL_END', { toolCallId }),
];
export const result = (toolCallId, content) =>
  frame('TOOL_CALL_RESULT', { messageId: `of-${toolCallId}`, toolCallId, content });
export const finished = (fields) => frame('RUN_FINISHED', { threadId: 't', runId: 'r', ...fields });
export const interrupts = (...interrupts) =>
  finished({ outcome: { type: 'interrupt', interrupts } });
/** Ends a response where it stands. */
export const CUT = Symbol();
const sub = { subagentRunId: 's' };
export const image = { type: 'image', source: { type: 'url', value: 'https://example.com/a.png' } };

export const RESPONSES = {
  'text in two messages at once, with names and metadata': [
    ...[start('a', { name: 'Ann', metadata: { k: 1 } }), start('b'), delta('a', 'A1')],
    ...[delta('b', 'B1'), delta('a', 'A2', { rawEvent: { n: 2 } }), end('a'), delta('b', 'B2')],
    ...[
      end('b', { metadata: { k: 2 } }),
      start('c', { role: 'system' }),
      delta('c', 'C'),
      end('c'),
    ],
  ],
  chunks: [
    frame('REASONING_MESSAGE_CHUNK', { messageId: 'r', delta: 'Hm' }),
    frame('TEXT_MESSAGE_CHUNK', { messageId: 'a', delta: 'One' }),
    frame('TEXT_MESSAGE_CHUNK', { delta: ' two' }),
    frame('TOOL_CALL_CHUNK', { toolCallId: 'c', toolCallName: 'f', parentMessageId: 'a' }),
    frame('TOOL_CALL_CHUNK', { delta: '{ "a": 1 }' }),
    result('c', 'Done'),
  ],
  'reasoning and encrypted values': [
    frame('REASONING_START', { messageId: 'span' }),
    frame('REASONING_MESSAGE_START', { messageId: 'r', role: 'reasoning' }),
    frame('REASONING_MESSAGE_CONTENT', { messageId: 'r', delta: 'Hm' }),
    frame('REASONING_MESSAGE_END', { messageId: 'r' }),
    frame('REASONING_ENCRYPTED_VALUE', { subtype: 'message', entityId: 'r', encryptedValue: 'x' }),
    frame('REASONING_END', { messageId: 'span' }),
    ...calls('c', 'f'),
    frame('REASONING_ENCRYPTED_VALUE', {
      subtype: 'tool-call',
      entityId: 'c',
      encryptedValue: 'y',
    }),
    result('c', [{ type: 'text', text: 'See' }, image]),
  ],
  'calls that are written together, and answered out of order': [
    ...calls('c', 'f', '{"a":1}').flatMap((one, at) => [one, calls('d', 'g', 'broken')[at]]),
    ...[result('d', 'Second'), result('c', 'First'), ...says('a', 'Both.')],
  ],
  'state, activity, steps, and custom and raw events': [
    frame('STEP_STARTED', { stepName: 'plan' }),
    frame('STATE_SNAPSHOT', { snapshot: { list: [1] } }),
    frame('STATE_DELTA', { delta: [{ op: 'copy', from: '/list/0', path: '/list/-' }] }),
    frame('ACTIVITY_SNAPSHOT', { messageId: 'p', activityType: 'plan', content: { done: 0 } }),
    frame('ACTIVITY_DELTA', {
      ...{ messageId: 'p', activityType: 'plan' },
      patch: [{ op: 'replace', path: '/done', value: 1 }],
    }),
    frame('CUSTOM', { name: 'weather', value: { degrees: 3 }, timestamp: 5 }),
    frame('RAW', { event: { from: 'model' }, source: 'lab' }),
    frame('STEP_FINISHED', { stepName: 'plan' }),
    ...says('a', 'Planned.'),
  ],
  'a snapshot that drops one message and brings another': [
    ...says('draft', 'Draft'),
    frame('MESSAGES_SNAPSHOT', {
      messages: [
        { id: 'u1', role: 'user', content: 'Go' },
        { id: 'a', role: 'assistant', content: 'Final.' },
      ],
    }),
  ],
  'a sub-agent': [
    frame('SUBAGENT_STARTED', { ...sub, name: 'helper' }),
    ...[start('in', sub), delta('in', 'Inner', sub), end('in', sub)],
    ...[...calls('c', 'f'), result('c', 'Done')].map((one) => ({ ...one, ...sub })),
    frame('SUBAGENT_FINISHED', sub),
    ...says('a', 'Outer.'),
  ],
};
