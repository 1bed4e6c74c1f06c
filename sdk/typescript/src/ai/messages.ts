import type { UIMessage } from 'ai';

import { dialerOf, type Runstream } from '../client.js';
import type { RequestOptions } from '../http.js';
import type { Page } from '../wire.js';

export interface ChatAddress {
  agent: string;
  /** The chat's id, which is that of its session. */
  id: string;
}

/** The stored messages of a chat, oldest first. A chat that has not been used has none. */
export async function loadChat<Message extends UIMessage = UIMessage>(
  client: Runstream,
  { agent, id, signal }: ChatAddress & RequestOptions,
): Promise<Message[]> {
  const { http } = dialerOf(client);
  const path = ['agents', agent, 'chat', id, 'messages'];
  const messages: Message[] = [];
  let cursor: string | undefined;
  do {
    const query = { cursor, limit: 200 };
    const page = await http.retrying<Page<Message>>({ path, query, signal });
    messages.push(...page.data);
    cursor = page.next_cursor ?? undefined;
  } while (cursor);
  return messages;
}
