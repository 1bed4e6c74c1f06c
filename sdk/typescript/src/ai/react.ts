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
  { agent, id, body = {}, onStopError = console.error }: ChatAddress & ChatTransportOptions,
): RunstreamChatTransport<Message> {
  const latest = useRef({ body, onStopError });
  useEffect(() => {
    latest.current = { body, onStopError };
  });
  const transport = useMemo(
    () =>
      new RunstreamChatTransport<Message>(client, {
        agent,
        body() {
          const { body } = latest.current;
          return typeof body === 'function' ? (body as () => object)() : body;
        },
        onStopError: (error) => latest.current.onStopError(error),
      }),
    [client, agent],
  );
  // This hook comes before `useChat`, so its clean-up runs before the one that stops the chat.
  useEffect(() => () => transport.detach(), [transport, id]);
  return transport;
}
