import { useMemo, useState, useSyncExternalStore } from 'react';

import type { Runstream } from '../client.js';
import { asError, invalid } from '../error.js';
import type { FileInfo } from '../wire.js';
import { Store } from './store.js';

/** One file of the message that is being written. It keeps its identity until it changes. */
export interface Upload {
  /** Names it among these uploads, from the start. */
  key: number;
  name: string;
  size: number;
  /** How many of its bytes have been sent. */
  sent: number;
  /** Absent for one of the `initial` uploads. */
  file?: File;
  /** Present once it is stored. */
  info?: FileInfo;
  /** Why it could not be stored. */
  error?: Error | undefined;
}

export interface UploadsOptions {
  /** For a client with a key: whose the uploads are. Give the session's `user`. */
  user?: string | null | undefined;
  /** Stored uploads to begin with, such as those of a saved draft. It is read once. */
  initial?: readonly FileInfo[] | undefined;
}

interface Commands {
  /** Starts to upload these. It throws, and adds none, if a message could not have them all. */
  add: (files: Iterable<File>) => void;
  /** Stops an upload, or deletes what it stored. */
  remove: (key: number) => void;
  /** Uploads a file again after a failure. */
  retry: (key: number) => void;
  /** Waits for the uploads, and gives what `send` takes as `files`. It rejects if one has failed. */
  ready: () => Promise<FileInfo[]>;
  /** Takes these off the list once their message has been sent. */
  release: (files: readonly FileInfo[]) => void;
}

export interface UploadsView extends Commands {
  uploads: readonly Upload[];
}

const MOST_FILES = 20;

class UploadsStore extends Store<UploadsView> {
  user: string | undefined;
  readonly #client: Runstream;
  readonly #uploads = new Map<number, Upload>();
  readonly #running = new Map<number, { stop: AbortController; done: Promise<void> }>();
  #nextKey = 0;

  constructor(client: Runstream, initial: readonly FileInfo[]) {
    super();
    this.#client = client;
    for (const info of initial) {
      const [key, { name, size }] = [this.#nextKey++, info];
      this.#uploads.set(key, { key, name, size, sent: size, info });
    }
  }

  readonly #commands: Commands = {
    add: (given) => {
      const files = Array.from(given);
      if (this.#uploads.size + files.length > MOST_FILES) {
        throw invalid(`A message can have at most ${MOST_FILES} files.`);
      }
      for (const file of files) this.#upload(this.#nextKey++, file);
    },
    remove: (key) => {
      const { info } = this.#uploads.get(key) ?? {};
      this.#uploads.delete(key);
      this.#running.get(key)?.stop.abort();
      // If this fails, the file still expires.
      if (info) this.#client.files.delete(info.id).catch(() => undefined);
      this.changed();
    },
    retry: (key) => {
      const { file, error } = this.#uploads.get(key) ?? {};
      if (file && error) this.#upload(key, file);
    },
    ready: async () => {
      for (let next; (next = this.#running.values().next().value);) await next.done;
      return [...this.#uploads.values()].flatMap(({ info, error }) => {
        if (error) throw error;
        return info ?? [];
      });
    },
    release: (files) => {
      for (const { key, info } of this.#uploads.values()) {
        if (files.some(({ id }) => id === info?.id)) this.#uploads.delete(key);
      }
      this.changed();
    },
  };

  #upload(key: number, file: File): void {
    const change = (changes: Partial<Upload>) => {
      const upload = this.#uploads.get(key);
      if (upload) this.#uploads.set(key, { ...upload, ...changes });
      this.changed();
    };
    this.#uploads.set(key, { key, file, name: file.name, size: file.size, sent: 0 });
    this.changed();
    const stop = new AbortController();
    const onProgress = (sent: number) => change({ sent });
    const done = this.#client.files
      .upload(file, { user: this.user, onProgress, signal: stop.signal })
      .then(
        (info) => change({ info, sent: file.size }),
        (error: unknown) => change({ error: asError(error) }),
      )
      .finally(() => this.#running.delete(key));
    this.#running.set(key, { stop, done });
  }

  protected start(): void {
    // An upload outlasts its component, since a message may be waiting for it.
  }

  protected snapshot(): UploadsView {
    return { uploads: [...this.#uploads.values()], ...this.#commands };
  }
}

/**
 * The files of a message that is being written. Each is uploaded as soon as it is added.
 * `client` must stay the same object between renders.
 */
export function useUploads(client: Runstream, options: UploadsOptions = {}): UploadsView {
  const [initial] = useState(options.initial ?? []);
  const store = useMemo(() => new UploadsStore(client, initial), [client, initial]);
  store.user = options.user ?? undefined;
  return useSyncExternalStore(store.subscribe, store.getSnapshot, store.getSnapshot);
}
