// Sources, and the calls that a model's provider ran.

import type { EventOf, Message } from '../wire.js';
import type { CitedSource, ProviderCallItem, SourceItem } from './types.js';

type Source = EventOf<'source_cited'>['source'];
type Call = Pick<EventOf<'provider_tool_called'>, 'call_id' | 'tool' | 'arguments'>;
type Result = Pick<
  EventOf<'provider_tool_completed'>,
  'call_id' | 'tool' | 'output' | 'is_error' | 'sources'
>;
type Calls = readonly ProviderCallItem[];

const LINK = /^https?:\/\/[^\p{Cc}\u2028-\u202e\u2066-\u2069]+$/iu;

/** The log counts code points from the index `from` of the text, and a string counts UTF-16. */
export function sourceItem(source: Source, text = '', from = 0): SourceItem {
  const indexOf = (points: number) => {
    let index = from;
    for (let left = points; left > 0 && index < text.length; left--) {
      index += (text.codePointAt(index) ?? 0) > 0xffff ? 2 : 1;
    }
    return index;
  };
  const { url, title, quote, start, end } = source;
  return {
    ...(url && LINK.test(url) && { url }),
    ...(title && { title }),
    ...(quote && { quote }),
    ...(start !== undefined && end !== undefined && { start: indexOf(start), end: indexOf(end) }),
  };
}

export function called(calls: Calls, call: Call, at: number): Calls {
  const { call_id: callId, tool: toolName, arguments: args } = call;
  return [...calls, { callId, toolName, state: 'running', args, output: '', sources: [], at }];
}

export function completed(calls: Calls, result: Result, at: number): Calls {
  const { call_id: callId, tool: toolName, output, sources = [] } = result;
  const index = calls.findIndex((call) => call.callId === callId && call.state === 'running');
  const ended: ProviderCallItem = {
    ...(calls[index] ?? { callId, toolName, at }),
    state: result.is_error ? 'failed' : 'completed',
    output,
    sources: sources.map((source) => sourceItem(source)),
  };
  return index < 0 ? [...calls, ended] : calls.with(index, ended);
}

/** What these parts cite and what their provider ran, after any text and calls that came before. */
export function sourcesOf(parts: Message['parts'], text = '', providerCalls: Calls = []) {
  const sources: SourceItem[] = [];
  for (const part of parts) {
    const at = text.length;
    if (part.type === 'text') {
      text += part.text;
      for (const source of part.sources ?? []) sources.push(sourceItem(source, text, at));
    } else if (part.type === 'provider_tool_call') {
      providerCalls = called(providerCalls, part, at);
    } else if (part.type === 'provider_tool_result') {
      providerCalls = completed(providerCalls, part, at);
    }
  }
  return { sources, providerCalls };
}

/** Groups citations by what they cite, in order of first use. */
export function distinctSources(sources: readonly SourceItem[]): CitedSource[] {
  const groups = new Map<string | undefined, CitedSource & { citations: SourceItem[] }>();
  for (const source of sources) {
    const { url, title, quote } = source;
    const key = url ?? title ?? quote;
    const group = groups.get(key) ?? { url, title, citations: [] };
    group.citations.push(source);
    groups.set(key, group);
  }
  return [...groups.values()];
}
