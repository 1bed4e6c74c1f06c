// Tells how much of an upload has been sent, which `fetch` does not.

/** Hears how many bytes have been sent so far. */
export type OnProgress = (sent: number) => void;

/** A stand-in for `fetch` in a browser, where only `XMLHttpRequest` reports what it has sent. */
export function fetchWithProgress(onProgress: OnProgress): typeof fetch {
  return (url, { method = 'POST', headers, body, signal } = {}) =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const request = new XMLHttpRequest();
      request.open(method, url as URL);
      new Headers(headers).forEach((value, name) => request.setRequestHeader(name, value));
      request.upload.onprogress = ({ loaded }) => onProgress(loaded);
      request.onerror = request.onabort = () => reject(new TypeError('The upload broke off'));
      request.onload = () => {
        const retryAfter = /^retry-after: (.*)$/im.exec(request.getAllResponseHeaders())?.[1];
        const told = new Headers(retryAfter ? { 'retry-after': retryAfter } : {});
        resolve(
          new Response(request.responseText || null, { status: request.status, headers: told }),
        );
      };
      signal?.addEventListener('abort', () => request.abort(), { once: true });
      request.send(body as Blob);
    });
}

/** The same bytes, counted as they are taken. */
export async function* counted(
  content: Blob | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>,
  onProgress: OnProgress,
): AsyncIterable<Uint8Array> {
  const pieces = content instanceof Blob ? content.stream() : content;
  let sent = 0;
  for await (const piece of pieces as AsyncIterable<Uint8Array>) {
    yield piece;
    onProgress((sent += piece.byteLength));
  }
}
