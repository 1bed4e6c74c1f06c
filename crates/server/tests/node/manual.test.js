import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';

import { HttpAgent } from '@ag-ui/client';
import { gate, runSample, samplesOf } from '@runstream/testkit';
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithToolCalls } from 'ai';
import { describe, expect, test } from 'vitest';

import { Chat } from './chat.js';
import { noServer, useSite, write } from './support.js';

describe.skipIf(noServer)("the manual's sample", () => {
  const site = useSite();
  const [aiSdk, agUi, reload, ...others] = ['formats.md', 'ag-ui.md'].flatMap((page) =>
    samplesOf(page),
  );
  test('is one of these three', () => expect(others).toEqual([]));

  test('for the AI SDK approves, and stops', async () => {
    const { id } = await site.call('/v1/sessions', { agent: 'default' });
    const scopes = ['read', 'send', 'cancel', 'approve'];
    const { token } = await site.call('/v1/tokens', { session_id: id, scopes });
    const useChat = (options) => new Chat(options);
    const ai = { useChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithToolCalls };
    const scope = { ...ai, server: site.server.url, id, token };
    const { chat, stop } = await runSample(aiSdk, { scope, result: '{ chat, stop }' });

    site.model.script([write('by-chat.txt')], ['Written', gate()]);
    await chat.sendMessage({ text: 'Write.' });
    void chat.addToolApprovalResponse({ id: chat.parts[0].approval.id, approved: true });
    await chat.says('Written');
    await stop();
    await site.reaches('cancelled');
    // What a token's run writes goes to its session's workspace, and not to the root.
    const files = readdirSync(site.server.folder, { recursive: true });
    expect(files.filter((file) => file.endsWith('by-chat.txt'))).toEqual([
      expect.stringContaining('runs.db.workspaces/'),
    ]);
  });

  test('for AG-UI approves, reloads and stops', async () => {
    site.model.script([write('by-thread.txt')], ['Tidy.'], [write('never.txt')]);
    const { headers, server } = site;
    const scope = { HttpAgent, server: server.url, headers, threadId: randomUUID() };
    const agent = await runSample(agUi, { scope, result: 'agent' });
    expect(agent.messages.at(-1).content).toBe('Tidy.');
    expect(existsSync(`${server.folder}/by-thread.txt`)).toBe(true);

    agent.addMessage({ id: 'more', role: 'user', content: 'More' });
    await agent.runAgent();
    const page = await runSample(reload, { scope, result: '{ agent, stop }' });
    expect(page.agent.messages).toHaveLength(agent.messages.length);
    expect(page.agent.pendingInterrupts).toEqual(agent.pendingInterrupts);
    await page.stop();
    await site.reaches('cancelled');
  });
});
