import type { ErrorInfo, Execution } from './wire.js';

/** The server refused a request or could not be reached, or a run failed. */
export class RunstreamError extends Error {
  override readonly name = 'RunstreamError';
  /**
   * The server's or the run's own code, or one of the SDK's: `unreachable`, `connection_lost`,
   * `bad_response`, `token_unavailable`, `invalid_client`, `invalid_signature` and `detached`.
   */
  readonly code: string;
  /** The HTTP status, if the server refused a request. */
  readonly status: number | undefined;
  /** How long the server asked the client to wait, such as until a user's quota is renewed. */
  readonly retryAfterMs: number | undefined;
  /** The run, if it is the run that failed. */
  readonly execution: Execution | undefined;

  constructor(
    { code, message }: ErrorInfo,
    details: {
      status?: number;
      retryAfterMs?: number;
      execution?: Execution;
      cause?: unknown;
    } = {},
  ) {
    super(message, details);
    this.code = code;
    this.status = details.status;
    this.retryAfterMs = details.retryAfterMs;
    this.execution = details.execution;
  }
}

export function invalid(message: string): RunstreamError {
  return new RunstreamError({ code: 'invalid_client', message });
}

export function lost(why: string, cause?: unknown): RunstreamError {
  const message = `The connection to the server was lost: ${why}.`;
  return new RunstreamError({ code: 'connection_lost', message }, { cause });
}

/** Failures after which the request cannot have had an effect. */
const NEVER_SENT = ['unreachable', 'token_unavailable'];

export function wasNeverSent(error: RunstreamError): boolean {
  return NEVER_SENT.includes(error.code);
}

/** Whether trying again soon could mend it. */
export function isTransient(error: unknown): error is RunstreamError {
  if (!(error instanceof RunstreamError)) return false;
  const { status, code } = error;
  if (status === undefined) return code === 'connection_lost' || wasNeverSent(error);
  if (code === 'quota_exceeded') return false;
  return status === 408 || status === 429 || status >= 500;
}

export function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown));
}
