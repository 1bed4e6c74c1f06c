import { invalid } from './error.js';
import type { Http, Request, RequestOptions } from './http.js';
import { counted, fetchWithProgress, type OnProgress } from './progress.js';
import type { FileInfo } from './wire.js';

/** A `File` is a `Blob`, a Node `Buffer` is a `Uint8Array`, and a Node stream is an async iterable. */
export type FileContent =
  Blob | Uint8Array | ArrayBuffer | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

export interface UploadOptions extends RequestOptions {
  /** By default that of the `File`. */
  name?: string | undefined;
  /** Whose it is. A token's uploads are its own user's. */
  user?: string | undefined;
  /** Hears how many bytes have been sent. In a browser, a client with its own `fetch` cannot tell. */
  onProgress?: OnProgress | undefined;
}

/** Uploads, which a message names in its `files`. */
export class Files {
  readonly #http: Http;

  /** @internal */
  constructor(http: Http) {
    this.#http = http;
  }

  /** Stores a file for 24 hours. It is sent once, and not tried again. */
  async upload(file: FileContent, options: UploadOptions = {}): Promise<FileInfo> {
    const content = await sendable(file);
    const { name = (file as Partial<File>).name, user, onProgress, signal } = options;
    if (!name) throw invalid('An upload needs a `name`, unless it is a `File`.');
    const request: Request = {
      method: 'POST',
      path: ['files'],
      query: { name, user },
      content,
      signal,
    };
    if (onProgress && 'XMLHttpRequest' in globalThis) request.fetch = fetchWithProgress(onProgress);
    else if (onProgress && !isBrowser()) request.content = counted(content, onProgress);
    return this.#http.once(request);
  }

  /** A run that has been sent it keeps what it was given. */
  delete(id: string, { signal }: RequestOptions = {}): Promise<void> {
    return this.#http.once({ method: 'DELETE', path: ['files', id], signal });
  }
}

function isBrowser(): boolean {
  return 'document' in globalThis || 'importScripts' in globalThis;
}

async function sendable(file: FileContent): Promise<NonNullable<Request['content']>> {
  if (file instanceof Blob) return file;
  if (file instanceof ArrayBuffer || ArrayBuffer.isView(file)) return new Blob([file as BlobPart]);
  // Most browsers cannot stream a request, and none can over HTTP/1.1.
  const canStream = !isBrowser();
  if (file instanceof ReadableStream) return canStream ? file : new Response(file).blob();
  if (!(Symbol.asyncIterator in Object(file))) {
    throw invalid('An upload is a `Blob`, bytes or a stream. For text, make a `Blob` of it.');
  }
  if (canStream) return file;
  const pieces = [];
  for await (const piece of file) pieces.push(new Blob([piece as BlobPart]));
  return new Blob(pieces);
}
