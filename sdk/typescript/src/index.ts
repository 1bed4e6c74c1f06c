export type { PendingCall } from './calls.js';
export {
  type Agents,
  type MessageOptions,
  Runstream,
  type SessionOptions,
  type Sessions,
  type Started,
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
  PageOptions,
  ReadOptions,
  SteerOptions,
} from './executions.js';
export type { RequestOptions } from './http.js';
export type { Connection } from './link/link.js';
export type { StreamEvents } from './listeners.js';
export type { ClientOptions } from './options.js';
export type { ExecutionStream, Listener } from './stream.js';
export { emptyTranscript, reduceTranscript } from './transcript/reduce.js';
export type * from './transcript/types.js';
export type {
  Agent,
  Attachment,
  CallDecision,
  ErrorInfo,
  EventOf,
  EventPage,
  Execution,
  ExecutionStatus,
  Input,
  InputRequest,
  Message,
  OnBusy,
  Page,
  RunEvent,
  RunOptions,
  Scope,
  Session,
  SessionMessage,
  Summary,
  Token,
  Usage,
} from './wire.js';
