// What every request that starts a run has in common.

import { invalid } from './error.js';
import type { Http, RequestOptions } from './http.js';
import { randomId } from './ids.js';
import type { Execution, FileInfo, Input, RunOptions } from './wire.js';

export interface StartOptions extends RequestOptions {
  /** Any JSON, such as who is logged in. Tools get it, and the model does not. */
  context?: unknown;
  /** For this run alone: limits, client tools, and with a key `instructions`, `model` and `tools`. */
  options?: RunOptions | undefined;
  /** A start that repeats a key attaches to the first one's run. One is made up by default. */
  idempotencyKey?: string | undefined;
}

/** What a message can have beside its text. */
export interface FileOptions {
  /** Up to 20 uploads, or their ids. With any, the text may be empty. */
  files?: readonly (string | Pick<FileInfo, 'id'>)[] | undefined;
}

/** A run that is stored, and goes on whether or not anyone reads it. */
export interface Started {
  executionId: string;
  execution: Execution;
}

/** The server calls it `input`, so its own complaint would mislead. */
export function inputOf<Name extends string>(
  options: Partial<Record<Name, Input>> & FileOptions,
  name: Name,
): { input: Input; files?: string[] } {
  const input: Input | undefined = options[name];
  const files = options.files?.map(idOf) ?? [];
  if (files.length > 0) return { input: input?.length ? input : [], files };
  if (input?.length) return { input };
  throw invalid(`\`${name}\` must be a string or an array of messages, and not empty.`);
}

function idOf(file: string | Pick<FileInfo, 'id'>): string {
  const id: unknown = typeof file === 'string' ? file : file.id;
  if (typeof id === 'string') return id;
  throw invalid('Each of `files` must be what `files.upload` gave, or its `id`.');
}

export async function start(
  http: Http,
  path: string[],
  body: object,
  options: StartOptions,
): Promise<Started> {
  const execution = await http.retrying<Execution>({
    method: 'POST',
    path,
    headers: { 'idempotency-key': options.idempotencyKey ?? randomId() },
    body: { ...body, context: options.context, options: options.options },
    signal: options.signal,
  });
  return { executionId: execution.id, execution };
}
