// The AI SDK app of a test file, with a server in front of it.

import { randomUUID } from 'node:crypto';

import { startServer } from '@runstream/testkit';
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasApprovals,
  lastAssistantMessageIsCompleteWithToolCalls as hasResults,
  validateUIMessages,
} from 'ai';
import { afterAll, beforeAll, beforeEach, expect } from 'vitest';

import { startApp } from './ai-sdk-app.js';
import { Chat } from './chat.js';
import { keyedSite } from './support.js';

/** As JSON, without the ids that are made at random: those of chats, messages and approvals. */
export function idsAside(value) {
  return JSON.parse(JSON.stringify(value), function (key, value) {
    const isMessage = 'role' in this || 'trigger' in this;
    if (isMessage && (key === 'id' || key === 'runstream')) return undefined;
    if (key === 'approval') return { ...value, id: undefined, signature: typeof value.signature };
    return key === 'messageId' ? 'an id' : value;
  });
}

/** `moreConfig` is given the app's address, and adds to the usual agents. */
export function useApp(moreConfig = () => '') {
  const site = Object.assign(keyedSite(), {
    latestRun: async () => (await site.call('/v1/runs')).data[0],

    /** A page. Its tool `locate` answers by itself, and `heard` has what its callbacks were given. */
    open({
      agent = 'app',
      api,
      headers = site.headers,
      id = randomUUID(),
      messages,
      ...more
    } = {}) {
      api ??= `${site.server.url}/v1/agents/${agent}/chat?replay_finished=true`;
      const heard = [];
      const chat = new Chat({
        id,
        messages,
        transport: new DefaultChatTransport({ api, headers, ...more }),
        sendAutomaticallyWhen: (state) => hasApprovals(state) || hasResults(state),
        onData: (part) => heard.push(structuredClone(part)),
        onFinish: ({ finishReason }) => (chat.finishReason = finishReason),
        onToolCall({ toolCall: { toolName: tool, toolCallId, input } }) {
          heard.push(tool);
          const failed = input.city && { state: 'output-error', errorText: 'No signal.' };
          if (tool === 'locate')
            void chat.addToolOutput({ tool, toolCallId, output: 7, ...failed });
        },
      });
      return Object.assign(chat, { heard });
    },

    async stored({ id }, agent = 'app') {
      const { data } = await site.call(`/v1/agents/${agent}/chat/${id}/messages`);
      await validateUIMessages({ messages: data });
      return data;
    },

    /** The chat in another tab, which has not resumed yet. */
    reopen: async (chat) => site.open({ id: chat.id, messages: await site.stored(chat) }),

    /**
     * Plays a conversation straight with the app, and then through the server. The page, the app and
     * the stored messages must not be able to tell. Gives the second page.
     */
    async expectNoDifference(converse, options) {
      const play = async (api) => {
        site.app.reset();
        const chat = site.open({ api, ...options });
        await converse(chat, site.app);
        const { messages, heard, status, error, finishReason } = chat;
        const { bodies, effects } = site.app;
        const seen = {
          error: error?.message,
          status,
          finishReason,
          messages,
          heard,
          bodies,
          effects,
        };
        return [idsAside(seen), chat];
      };
      const [direct] = await play(site.app.url);
      const [through, chat] = await play();
      expect(through).toEqual(direct);
      expect(idsAside(await site.stored(chat))).toEqual(direct.messages);

      const again = await site.reopen(chat);
      await again.resumeStream();
      expect(idsAside(again.messages)).toEqual(direct.messages);
      expect(again.heard).not.toContain('locate');
      expect(site.app.bodies).toHaveLength(direct.bodies.length);
      return chat;
    },
  });
  beforeAll(async () => {
    site.app = await startApp();
    const agent = `url = "${site.app.url}"\nformat = "ai-sdk"`;
    const config = `[agents.app]\n${agent}\n[agents.safe]\n${agent}\nretry_safe = true\nretry_delay = "1ms"`;
    site.server = await startServer({ config: `${config}\n${await moreConfig(site.app.url)}` });
  });
  beforeEach(() => void site.app.reset());
  afterAll(() => Promise.all([site.server?.close(), site.app?.close()]));
  return site;
}
