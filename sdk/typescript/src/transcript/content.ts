// What a page shows of a message's parts.

import type { Attachment, Input, Message } from '../wire.js';
import { sourcesOf } from './sources.js';
import type { AttachedDocument, MessageItem } from './types.js';

/** How the server begins the text that stands for a file. The name is a JSON string. */
const DOCUMENT = /^\n<file name=("(?:[^"\\]|\\.){0,4096}")/;

export function contentOf({ parts }: Pick<Message, 'parts'>): {
  text: string;
  files: Attachment[];
} {
  return {
    text: parts.map((part) => (part.type === 'text' ? part.text : '')).join(''),
    files: parts.flatMap((part) =>
      part.type === 'file'
        ? [{ media_type: part.media_type, data: part.data, name: part.name }]
        : [],
    ),
  };
}

/** For a message to the model, whose attached texts are kept apart from what was typed. */
export function promptOf({ parts }: Message) {
  const found = parts.map((part) => (part.type === 'text' ? documentIn(part.text) : undefined));
  const rest = parts.filter((_, at) => !found[at]);
  const documents = found.filter((it) => it !== undefined);
  return { ...contentOf({ parts: rest }), documents, sources: sourcesOf(rest).sources };
}

function documentIn(text: string): AttachedDocument | undefined {
  const name = DOCUMENT.exec(text)?.[1];
  try {
    return name ? { name: JSON.parse(name) as string, text: text.trim() } : undefined;
  } catch {
    // Somebody typed it.
    return undefined;
  }
}

/** What is attached to a message. */
export type Attached = Pick<MessageItem, 'files' | 'documents'>;

/** The reverse of `promptOf`: a user's message with this text, and what another had attached. */
export function messageOf(text: string, { files, documents }: Attached): Input {
  if (files.length === 0 && documents.length === 0) return text;
  const texts = [text, ...documents.map((document) => `\n${document.text}\n`)].filter(Boolean);
  const parts = [
    ...texts.map((part) => ({ type: 'text' as const, text: part })),
    ...files.map((file) => ({ type: 'file' as const, ...file })),
  ];
  return [{ role: 'user', parts }];
}
