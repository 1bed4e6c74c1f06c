// A message that is being written. Its text and files outlast a reload, and a failure to send it.

import type { FileInfo } from '@runstream/sdk';
import { useUploads } from '@runstream/sdk/react';
import { useEffect, useMemo, useRef, useState } from 'react';

import { useServer } from '../shell/server.js';
import { keep, recall, useStored } from '../shell/stored.js';

export type Send = (text: string, files: FileInfo[]) => Promise<unknown>;

/** The messages that are on their way, by draft. They outlast the page that sent them. */
const underWay = new Map<string, { message: string; sent: Promise<FileInfo[]> }>();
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
  const [sending, setSending] = useState(underWay.get(name));
  const [error, setError] = useState<Error>();
  const stored = JSON.stringify(files.uploads.flatMap(({ info }) => info ?? []));
  useEffect(() => {
    if (!sending) keep('sessionStorage', `files ${name}`, stored === '[]' ? '' : stored);
  }, [name, stored, sending]);

  const latest = useRef(text);
  latest.current = text;
  const { release } = files;
  useEffect(() => {
    if (!sending) return;
    let isShown = true;
    const restore = (cause: unknown) => {
      // With no box on the page, it waits in storage for the next one.
      if (!isShown) return;
      setText(withUnsent(name, latest.current, sending.message));
      setError(cause as Error);
    };
    void sending.sent.then(release, restore).then(() => setSending(undefined));
    return () => {
      isShown = false;
    };
  }, [name, sending, release, setText]);

  /** Empties the box at once. If the message cannot be sent, it goes back in, before what is there. */
  const deliver = (send: Send, message: string) => {
    if (sending ?? underWay.has(name)) return;
    const sent = files
      .ready()
      .then(async (attached) => {
        await send(message, attached);
        for (const kind of ['files', 'unsent']) keep('sessionStorage', `${kind} ${name}`, '');
        return attached;
      })
      .finally(() => underWay.delete(name));
    // The effect above reports a failure.
    sent.catch(() => undefined);
    underWay.set(name, { message, sent });
    keep('sessionStorage', `unsent ${name}`, message);
    setSending(underWay.get(name));
    setError(undefined);
    setText('');
  };
  return { text, setText, files, sending: sending?.message, error, deliver };
}

/** Readies the stored text, and gives the stored files. */
function open(name: string): FileInfo[] {
  if (move?.to === name) {
    keep('sessionStorage', `draft ${name}`, recall('sessionStorage', `draft ${move.from}`));
    for (const kind of ['draft', 'files']) keep('sessionStorage', `${kind} ${move.from}`, '');
    move = undefined;
  }
  if (!underWay.has(name)) {
    const typed = recall('sessionStorage', `draft ${name}`);
    keep('sessionStorage', `draft ${name}`, withUnsent(name, typed));
  }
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
