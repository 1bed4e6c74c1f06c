'use client';

export { type ExecutionView, useExecution } from './execution.js';
export { type SendOptions, type SessionView, type Turn, useSession } from './session.js';
export { type SessionsOptions, type SessionsView, useSessions } from './sessions.js';
