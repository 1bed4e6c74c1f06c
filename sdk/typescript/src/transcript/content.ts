// What a page shows of a message's parts.

import type { Attachment, Message } from '../wire.js';
import type { AttachedDocument } from './types.js';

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
  return { ...contentOf({ parts: rest }), documents: found.filter((it) => it !== undefined) };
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
