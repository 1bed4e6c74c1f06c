// A message that is being written. Its text and files outlast a reload, and a failure to send it.

import type { FileInfo } from '@runstream/sdk';
import { useUploads } from '@runstream/sdk/react';
import { useEffect, useMemo, useState } from 'react';

import { useServer } from '../shell/server.js';
import { keep, recall, useStored } from '../shell/stored.js';

export type Send = (text: string, files: FileInfo[]) => Promise<unknown>;

/** The drafts of which this page has a message on its way. */
const underWay = new Set<string>();
let move: { from: string; to: string } | undefined;

/** Has the draft `to` begin with whatever the draft `from` holds when it is opened. */
export function moveDraft(from: string, to: string): void {
  move = { from, to };
}

export function useDraft(name: string, user: string | null | undefined) {
  // As it renders, so that no key is pressed between two pages' boxes.
  const initial = useMemo(() => open(name), [name]);
  const [text, setText] = useStored('sessionStorage', `draft ${name}`);
  const files = useUploads(useServer().client, { user, initial });
  const [sending, setSending] = useState<string>();
  const stored = JSON.stringify(files.uploads.flatMap(({ info }) => info ?? []));
  const isSending = sending !== undefined;
  useEffect(() => {
    if (!isSending) keep('sessionStorage', `files ${name}`, stored === '[]' ? '' : stored);
  }, [name, stored, isSending]);

  /** Empties the box at once. If the message cannot be sent, it goes back in, before what is there. */
  const deliver = async (send: Send, message: string, current: () => string | undefined) => {
    underWay.add(name);
    keep('sessionStorage', `unsent ${name}`, message);
    setSending(message);
    setText('');
    try {
      const attached = await files.ready();
      await send(message, attached);
      files.release(attached);
      keep('sessionStorage', `files ${name}`, '');
      keep('sessionStorage', `unsent ${name}`, '');
    } catch (error) {
      const typed = current();
      // With no box on the page, it waits for the next one.
      if (typed !== undefined) setText(withUnsent(name, typed, message));
      throw error;
    } finally {
      underWay.delete(name);
      setSending(undefined);
    }
  };
  return { text, setText, files, sending, deliver };
}

/** Readies the stored text, and gives the stored files. */
function open(name: string): FileInfo[] {
  if (move?.to === name) {
    keep('sessionStorage', `draft ${name}`, recall('sessionStorage', `draft ${move.from}`));
    for (const kind of ['draft', 'files']) keep('sessionStorage', `${kind} ${move.from}`, '');
    move = undefined;
  }
  if (underWay.has(name)) return [];
  keep(
    'sessionStorage',
    `draft ${name}`,
    withUnsent(name, recall('sessionStorage', `draft ${name}`)),
  );
  const files = JSON.parse(recall('sessionStorage', `files ${name}`) || '[]') as FileInfo[];
  return files.filter(({ expires_at }) => Date.parse(expires_at) > Date.now());
}

function withUnsent(
  name: string,
  typed: string,
  unsent = recall('sessionStorage', `unsent ${name}`),
): string {
  keep('sessionStorage', `unsent ${name}`, '');
  return [unsent, typed].filter(Boolean).join('\n');
}
