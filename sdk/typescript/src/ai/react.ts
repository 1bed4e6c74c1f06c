'use client';

import type { UIMessage } from 'ai';
import { useEffect, useMemo, useRef } from 'react';

import type { Runstream } from '../client.js';
import type { ChatAddress } from './messages.js';
import { type ChatTransportOptions, RunstreamChatTransport } from './transport.js';

/**
 * The transport for a `useChat` with this `id`, in the same component. Its `stop()` then cancels the
 * run, while unmounting or going to another chat leaves the run going.
 */
export function useChatTransport<Message extends UIMessage = UIMessage>(
  client: Runstream,
  { agent, id, onStopError = console.error }: ChatAddress & ChatTransportOptions,
): RunstreamChatTransport<Message> {
  const report = useRef(onStopError);
  useEffect(() => {
    report.current = onStopError;
  });
  const transport = useMemo(
    () =>
      new RunstreamChatTransport<Message>(client, {
        agent,
        onStopError: (error) => report.current(error),
      }),
    [client, agent],
  );
  // This hook comes before `useChat`, so its clean-up runs before the one that stops the chat.
  useEffect(() => () => transport.detach(), [transport, id]);
  return transport;
}
