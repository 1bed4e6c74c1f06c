// What the reducer builds. Nothing here is ever changed: what an event does not touch keeps its
// identity, so a memoised view draws only what is new. Times are milliseconds since 1970.

import type { PendingCall } from '../calls.js';
import type {
  Attachment,
  ErrorInfo,
  EventOf,
  ExecutionStatus,
  Message,
  Summary,
  Usage,
} from '../wire.js';

/** A run, as far as its events have come. */
export interface Transcript {
  readonly executionId?: string;
  readonly agentName?: string;
  readonly sessionId?: string;
  /** Present if the agent runs elsewhere: the format that it speaks. */
  readonly format?: string;
  /** Present if the answer must be JSON, which `partialOutput` gives as a value. */
  readonly structured?: boolean;
  /** `queued` until the first event. */
  readonly status: ExecutionStatus;
  /** In the order in which they began. */
  readonly items: readonly TranscriptItem[];
  /** The calls that wait for a decision, at every depth. */
  readonly pending: readonly PendingCall[];
  /** The text of the latest whole response. */
  readonly output: string;
  /** Running totals, sub-agents included. */
  readonly summary: Readonly<Summary>;
  readonly stopReason?: EventOf<'run_completed'>['stop_reason'];
  readonly error?: ErrorInfo;
  /** The `seq` of the latest event; 0 before the first. */
  readonly lastSeq: number;
  readonly startedAt?: number;
  /** The time of the latest event. */
  readonly updatedAt?: number;
}

export type TranscriptItem =
  MessageItem | StepItem | DataItem | LogItem | CompactionItem | ResumeItem;

interface Item {
  /** Unique in its transcript and the same after a reload, so it serves as a key. */
  readonly id: string;
  readonly startedAt: number;
}

/** A message to the model. */
export interface MessageItem extends Item {
  readonly type: 'message';
  readonly role: Message['role'];
  /** The run's `input`, steering by the `user`, or a notice from the `runtime`. */
  readonly source: 'input' | 'user' | 'runtime';
  /** It is steering that the run ended before it could take up. */
  readonly unanswered?: boolean;
  readonly text: string;
  /** Images and PDFs. */
  readonly files: readonly Attachment[];
  readonly documents: readonly AttachedDocument[];
  /** What it cites, if it is an earlier answer. */
  readonly sources: readonly SourceItem[];
}

/** An attached file that is neither an image nor a PDF. */
export interface AttachedDocument {
  readonly name: string;
  /** What the model is told: the file or its start, and where in the workspace the whole is. */
  readonly text: string;
}

/** One attempt at a model call, with the calls that it made. */
export interface StepItem extends Item {
  readonly type: 'step';
  /** Counts from 1. Another attempt at the same step has the same number. */
  readonly step: number;
  /** Absent if the runtime wrote the response. */
  readonly model?: string;
  /** A `discarded` attempt failed or was cut by a restart. It has no text, reasoning or calls. */
  readonly state: 'streaming' | 'done' | 'discarded';
  readonly text: string;
  /** Blocks of thinking, with a blank line between them. */
  readonly reasoning: string;
  /** A block of thinking is being written. */
  readonly thinking: boolean;
  /** One for each citation, so a page may come several times. */
  readonly sources: readonly SourceItem[];
  /** Images that the model made. They come with the whole response. */
  readonly files: readonly Attachment[];
  readonly calls: readonly ToolCallItem[];
  /** The calls that the model's provider ran itself, such as web searches. */
  readonly providerCalls: readonly ProviderCallItem[];
  readonly finish?: EventOf<'assistant_message'>['finish'];
  readonly usage?: Usage;
  readonly error?: ErrorInfo;
  readonly retryInMs?: number;
  /** An outside agent went on with a step after some of it had been logged. */
  readonly continues?: boolean;
  /** While an outside agent writes on with calls open, what it had said before. */
  readonly earlier?: Pick<StepItem, 'text' | 'reasoning' | 'sources' | 'files' | 'providerCalls'>;
  /** When the model stopped. Its calls run after that. */
  readonly endedAt?: number;
}

/** A page or document that a text cites, or that a search found. All of it is untrusted text. */
export interface SourceItem {
  /** Only ever `http` or `https`. */
  readonly url?: string;
  readonly title?: string;
  /** The words of it that are cited. */
  readonly quote?: string;
  /** It supports `text.slice(start, end)`. Both are absent if it supports the text as a whole. */
  readonly start?: number;
  readonly end?: number;
}

/** A page or document, with each place where it is cited. */
export interface CitedSource extends Pick<SourceItem, 'url' | 'title'> {
  readonly citations: readonly SourceItem[];
}

export interface ProviderCallItem {
  readonly callId: string;
  readonly toolName: string;
  /** If it is `running` when its step is done, its result is in a later step, or never came. */
  readonly state: 'running' | 'completed' | 'failed';
  /** Absent where only the result of an earlier step's call is. */
  readonly args?: unknown;
  /** What can be read of its output, or why it failed. Often empty. */
  readonly output: string;
  /** What it found or read. The answer need not cite all of it. */
  readonly sources: readonly SourceItem[];
  /** The length of the step's text when it was made. */
  readonly at: number;
}

export interface ToolCallItem {
  readonly callId: string;
  readonly toolName: string;
  /** `writing` while the model writes it, and `queued` whenever it waits only for its turn. */
  readonly state: 'writing' | 'queued' | 'waiting' | 'running' | 'completed' | 'failed' | 'denied';
  /** What the tool is given, with any edit by an approval. Absent while it is being written. */
  readonly args?: unknown;
  /** The arguments as text, while they are being written or if they were not a JSON object. */
  readonly argsText?: string;
  /** What it has streamed so far; at the end its result, or why it failed or was denied. */
  readonly output: string;
  /** The tool's latest data about its output, such as progress, while it runs. */
  readonly metadata?: unknown;
  readonly files: readonly Attachment[];
  /** What it asked for. It is still open only while `state` is `waiting`. */
  readonly request?: PendingCall;
  readonly decision?: EventOf<'input_received'>['action'];
  readonly failure?: EventOf<'tool_failed'>['kind'];
  readonly delegation?: Delegation;
  readonly startedAt?: number;
  readonly endedAt?: number;
  readonly durationMs?: number;
}

/** A sub-agent's work on a call. */
export interface Delegation {
  readonly delegationId: string;
  readonly agentName: string;
  readonly task: string;
  readonly transcript: Transcript;
}

/** A value for the page to draw, from a tool or an outside agent. Transient data has no item. */
export interface DataItem extends Item {
  readonly type: 'data';
  readonly name: string;
  readonly value: unknown;
  /** Later data with the same name and `dataId` takes this item's place. */
  readonly dataId?: string;
  /** The call that it is from. */
  readonly callId?: string;
  /** Present if `value` is a frame of an outside agent's format. */
  readonly format?: string;
}

/** A `log` event, or the notice that a part of the conversation was set aside. */
export interface LogItem extends Item {
  readonly type: 'log';
  readonly level: EventOf<'log'>['level'];
  readonly title: string;
  readonly content: string;
  /** The call whose tool wrote it. */
  readonly callId?: string;
}

/** The model's view was summarised, or with `error`, could not be. */
export interface CompactionItem extends Item {
  readonly type: 'compaction';
  readonly usage: Usage;
  readonly summary?: string;
  readonly tokensBefore?: number;
  readonly tokensAfter?: number;
  readonly error?: ErrorInfo;
}

/** The run went on after a pause, a crash or a handover. */
export interface ResumeItem extends Item {
  readonly type: 'resume';
  readonly reason: EventOf<'run_resumed'>['reason'];
}
