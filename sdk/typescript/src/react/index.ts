'use client';

export { type ExecutionView, useExecution } from './execution.js';
export { type SessionView, type Turn, useSession } from './session.js';
