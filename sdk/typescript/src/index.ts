export type { PendingCall } from './calls.js';
export {
  type Agents,
  Runstream,
  type TaskOptions,
  type TokenOptions,
  type Tokens,
} from './client.js';
export { RunstreamError } from './error.js';
export type {
  AnswerOptions,
  ApproveOptions,
  DenyOptions,
  ExecutionQuery,
  Executions,
  ListOptions,
  PageOptions,
  ReadOptions,
  SteerOptions,
} from './executions.js';
export type { FileContent, Files, UploadOptions } from './files.js';
export type { RequestOptions } from './http.js';
export type { Connection } from './link/link.js';
export type { StreamEvents } from './listeners.js';
export type { ClientOptions } from './options.js';
export { type DeepPartial, partialOutput, type PartialOutputOptions } from './partial/output.js';
export type { FollowOptions, SessionStream } from './session-stream.js';
export type {
  ForkOptions,
  MessageOptions,
  MessageQuery,
  RegenerateOptions,
  SessionChanges,
  SessionOptions,
  Sessions,
} from './sessions.js';
export type { Started } from './start.js';
export type { ExecutionStream, Listener } from './stream.js';
export { emptyTranscript, reduceTranscript } from './transcript/reduce.js';
export { distinctSources } from './transcript/sources.js';
export type * from './transcript/types.js';
export { answerIn, promptIn } from './transcript/views.js';
export type { UsageQuery, UsageTotals, Users } from './users.js';
export { verifyWebhook, type WebhookEvent } from './webhooks.js';
export type {
  Agent,
  Attachment,
  CallDecision,
  ErrorInfo,
  EventOf,
  EventPage,
  Execution,
  ExecutionStatus,
  FileInfo,
  Input,
  InputRequest,
  Message,
  OnBusy,
  Owner,
  Page,
  RunEvent,
  RunOptions,
  Scope,
  SecretInfo,
  Session,
  SessionEvent,
  SessionMessage,
  StepRequest,
  Summary,
  Token,
  Usage,
  UsageTotal,
  WaitingMessage,
} from './wire.js';
