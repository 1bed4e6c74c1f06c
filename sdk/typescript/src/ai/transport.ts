// A chat tells its transport of a `stop()` only by aborting the request. It also aborts when a
// resume takes the place of another, and `useChat` calls `stop()` as it unmounts. Neither of those
// may cancel the run. A reload or a closed tab aborts nothing.

import { type ChatTransport, DefaultChatTransport, type UIMessage, type UIMessageChunk } from 'ai';

import { dialerOf, type Runstream } from '../client.js';
import { asError } from '../error.js';
import { onAbort, unlessAborted } from '../waiting.js';

export interface ChatTransportOptions {
  agent: string;
  /** Fields for the body of each request, which reach the agent's tools or its endpoint. */
  body?: object | (() => object | PromiseLike<object>) | undefined;
  /** The server refused to cancel, or could not be reached. By default it goes to the console. */
  onStopError?: ((error: Error) => void) | undefined;
}

type Sending<Message extends UIMessage> = Parameters<ChatTransport<Message>['sendMessages']>[0];
type Resuming = Parameters<ChatTransport<UIMessage>['reconnectToStream']>[0];

/**
 * A transport whose chat's `stop()` cancels the run on the server. Give it to a `Chat` that you
 * make yourself; for one that `useChat` makes, get it from `useChatTransport`.
 */
export class RunstreamChatTransport<
  Message extends UIMessage = UIMessage,
> implements ChatTransport<Message> {
  readonly resumeStreamIsReplay = true;
  readonly #client: Runstream;
  readonly #options: ChatTransportOptions;
  /** The signal of each chat's latest resume. */
  readonly #resumes = new Map<string, AbortSignal | undefined>();
  /** Counts the calls of `detach`. */
  #detached = 0;
  #stopping: Promise<void> = Promise.resolve();

  constructor(client: Runstream, options: ChatTransportOptions) {
    this.#client = client;
    this.#options = options;
  }

  sendMessages(options: Sending<Message>): Promise<ReadableStream<UIMessageChunk>> {
    return this.#transportFor(options, false).sendMessages(options);
  }

  reconnectToStream(options: Resuming): Promise<ReadableStream<UIMessageChunk> | null> {
    return this.#transportFor(options, true).reconnectToStream(options);
  }

  /** Leaves the runs going when the requests made so far are aborted. Later ones stop as usual. */
  detach(): void {
    this.#detached++;
  }

  #transportFor({ chatId, abortSignal }: Resuming, isResume: boolean): ChatTransport<Message> {
    const { http } = dialerOf(this.#client);
    if (isResume) this.#resumes.set(chatId, abortSignal);
    const detached = this.#detached;

    // The request outlives a Stop until its answer has named the run. Breaking it off sooner could
    // leave a run that starts after the cancel.
    const connection = new AbortController();
    let answer: Promise<Response> | undefined;
    onAbort(abortSignal, () => {
      const isDetached = detached !== this.#detached;
      // The resume that replaces this one is asked for just after the abort.
      queueMicrotask(() => {
        const isReplaced = isResume && this.#resumes.get(chatId) !== abortSignal;
        const isStop = !isDetached && !isReplaced;
        const ended = isStop && answer ? this.#cancel(chatId, answer) : answer;
        const close = () => connection.abort();
        const closed = Promise.resolve(ended).then(close, close);
        if (isStop) this.#stopping = this.#stopping.then(() => closed);
      });
    });
    const send = async (url: RequestInfo | URL, init?: RequestInit) => {
      // A message that follows a Stop must not be what gets cancelled.
      await unlessAborted(this.#stopping, abortSignal);
      abortSignal?.throwIfAborted();
      answer = http.fetch(url, { ...init, signal: connection.signal });
      return unlessAborted(answer, abortSignal);
    };
    const api = http.url(['agents', this.#options.agent, 'chat'], { replay_finished: true });
    const { body = {} } = this.#options;
    return new DefaultChatTransport<Message>({ api: api.href, body, fetch: send });
  }

  async #cancel(chatId: string, answer: Promise<Response>): Promise<void> {
    const { executions, sessions } = this.#client;
    const patience = AbortSignal.timeout(dialerOf(this.#client).http.timing.timeoutMs);
    try {
      const response = await unlessAborted(answer, patience).catch(() => undefined);
      if (response && response.status !== 200) return;
      // A cancel that names its run can be tried again, and cannot reach another tab's later turn.
      const run = response?.headers.get('runstream-run-id');
      await (run ? executions.cancel(run) : sessions.cancel(chatId));
    } catch (error) {
      (this.#options.onStopError ?? console.error)(asError(error));
    }
  }
}
