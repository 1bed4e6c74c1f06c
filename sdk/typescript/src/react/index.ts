'use client';

export { type ExecutionView, useExecution } from './execution.js';
export {
  type EditOptions,
  type SendOptions,
  type SessionView,
  type Turn,
  useSession,
} from './session.js';
export { type SessionsOptions, type SessionsView, useSessions } from './sessions.js';
export { type Upload, type UploadsOptions, type UploadsView, useUploads } from './uploads.js';
