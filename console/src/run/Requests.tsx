// The calls that wait for a person: approvals, questions and clients' tools.

import type { CallDecision, PendingCall, Transcript } from '@runstream/sdk';
import { type KeyboardEvent, useEffect, useRef, useState } from 'react';

import { isRecord } from '../format.js';
import { useAction } from '../parts/action.js';
import { isSendKey } from '../parts/Composer.js';
import { focusMessageBox } from '../parts/focus.js';
import { Problem } from '../parts/notices.js';
import { useServer } from '../shell/server.js';
import { Markdown } from '../text/Markdown.js';
import { editableJson, Plain } from '../text/Plain.js';
import { Arguments, soleText } from './Arguments.js';
import { ToolRequest } from './ToolRequest.js';
import { type Mode, Overtaken, type Unsent, useUnsent } from './Unsent.js';

export function Requests({ transcript }: { transcript: Transcript }) {
  const { executionId = '', pending, lastSeq } = transcript;
  const [all, setUnsent] = useUnsent(executionId);
  return (
    <>
      <Overtaken {...{ transcript, all }} dismiss={(callId) => setUnsent(callId, undefined)} />
      {pending.map((call) =>
        call.message !== undefined ? (
          <ToolRequest key={`${call.callId} ${call.message}`} {...{ call, executionId }} />
        ) : (
          <Request
            key={call.callId}
            {...{ call, executionId, lastSeq, setUnsent }}
            unsent={all[call.callId]}
            agent={askerOf(transcript, call)}
          />
        ),
      )}
    </>
  );
}

/** If a question is all that waits, the main box answers it: steering would leave it waiting. */
export function answering(
  pending: readonly PendingCall[],
  answer: (callId: string, text: string) => Promise<unknown>,
) {
  const [call] = pending;
  if (pending.length !== 1 || call?.reason !== 'question') return undefined;
  const send = (text: string) => answer(call.callId, text);
  return { label: 'Reply to the question', verb: 'Reply', send };
}

/** The agent or sub-agent that made the call. */
function askerOf({ items, agentName = '' }: Transcript, call: PendingCall): string {
  const calls = items.findLast((item) => item.type === 'step')?.calls ?? [];
  const children = calls.flatMap(({ delegation }) => delegation?.transcript ?? []);
  const child = children.find(({ pending }) => pending.includes(call));
  return child ? askerOf(child, call) : agentName;
}

type Decision = CallDecision extends infer Each
  ? Each extends unknown
    ? Omit<Each, 'call_id'>
    : never
  : never;

const FORMS = {
  edit: { label: 'Arguments, as JSON', submit: 'Approve with these' },
  deny: { label: 'Reason, for the model (optional)', submit: 'Deny' },
  answer: { label: 'Your answer', submit: 'Answer' },
};

const WISHES: Record<string, string> = {
  approval: 'wants to run',
  question: 'asks',
  client_tool: 'needs the result of',
};

interface Props {
  call: PendingCall;
  executionId: string;
  agent: string;
  lastSeq: number;
  unsent: Unsent | undefined;
  setUnsent: (callId: string, unsent: Unsent | undefined) => void;
}

function Request(props: Props) {
  const { callId, toolName, args, reason, rule, caution } = props.call;
  const { client } = useServer();
  const usual = reason === 'approval' ? 'approve' : 'answer';
  const [{ mode, texts }, setTyped] = useState<Pick<Unsent, 'mode' | 'texts'>>(
    props.unsent ?? { mode: usual, texts: {} },
  );
  const [always, setAlways] = useState(false);
  const [isDecided, setDecided] = useState(false);
  const action = useAction();
  const form = useRef<HTMLFormElement>(null);
  const hasSwitched = useRef(false);
  useEffect(() => {
    // A request never takes the focus when it appears: a key meant for something else could decide it.
    if (hasSwitched.current) (form.current?.querySelector('textarea') ?? form.current)?.focus();
    hasSwitched.current = true;
  }, [mode]);

  const text = texts[mode] ?? (mode === 'edit' ? editableJson(args) : '');
  const save = (changes: Partial<Unsent>) =>
    props.setUnsent(callId, { toolName, mode, texts, seq: props.lastSeq, ...changes });
  const change = (changes: Partial<Pick<Unsent, 'mode' | 'texts'>>) => {
    setTyped({ mode, texts, ...changes });
    save(changes);
    action.forget();
  };
  const setMode = (next: Mode) => change({ mode: next });
  const decide = async () => {
    if (isDecided) return;
    const decision = { call_id: callId, ...decisionOf(mode, text, always) };
    save({ isOnItsWay: true });
    try {
      await client.executions.decide(props.executionId, [decision]);
    } catch (error) {
      save({});
      throw error;
    }
    props.setUnsent(callId, undefined);
    setDecided(true);
    const focused = document.activeElement;
    if (focused === document.body || form.current?.contains(focused)) focusMessageBox();
  };
  const keyed = (event: KeyboardEvent) => {
    if (event.key === 'Escape') setMode(usual);
    if (mode !== 'edit' && isSendKey(event)) action.submit(decide)(event);
  };
  const switchTo = (next: Mode, label: string) => (
    <button key={label} type="button" className="button" onClick={() => setMode(next)}>
      {label}
    </button>
  );
  const question = reason === 'question' ? soleText(args) : undefined;
  const name = `${props.agent} ${WISHES[reason] ?? 'asks'}`;
  return (
    <form
      ref={form}
      className="request"
      aria-label={question ? name : `${name} ${toolName}`}
      tabIndex={-1}
      onSubmit={action.submit(decide)}
    >
      <h2>
        {name}{' '}
        {!question && (
          <code>
            <Plain text={toolName} exact />
          </code>
        )}
      </h2>
      {question ? (
        <div className="question">
          <Markdown text={question} />
        </div>
      ) : (
        mode !== 'edit' && <Arguments args={args} exact />
      )}
      {caution && <Problem error={{ message: caution }} />}
      {hasInexactNumber(args) && <Problem error={{ message: INEXACT }} />}
      {mode !== 'approve' && (
        <label className="field">
          {FORMS[mode].label}
          <textarea
            className={mode}
            rows={mode === 'edit' ? 6 : 2}
            // As a word, since Preact leaves out an attribute that is `false`.
            spellCheck={mode === 'edit' ? 'false' : 'true'}
            autoCapitalize={mode === 'edit' ? 'off' : 'sentences'}
            value={text}
            onChange={(event) => change({ texts: { ...texts, [mode]: event.currentTarget.value } })}
            onKeyDown={keyed}
          />
        </label>
      )}
      {mode === 'approve' && rule && (
        <label className="check">
          <input type="checkbox" checked={always} onChange={() => setAlways(!always)} />
          <span>
            Also approve later calls that match{' '}
            <code className="exact">
              <Plain text={rule} exact />
            </code>
          </span>
        </label>
      )}
      <Problem error={action.error} />
      <div className="buttons">
        <button
          className={mode === 'deny' ? 'button danger' : 'button primary'}
          aria-disabled={action.busy || isDecided}
        >
          {mode === 'approve' ? 'Approve' : FORMS[mode].submit}
        </button>
        {mode === 'approve' && switchTo('edit', 'Edit…')}
        {mode === usual ? switchTo('deny', 'Deny…') : switchTo(usual, 'Back')}
      </div>
    </form>
  );
}

function decisionOf(mode: Mode, text: string, always: boolean): Decision {
  if (mode === 'approve') return { action: 'approve', always };
  if (mode === 'deny') return { action: 'deny', reason: text.trim() || undefined };
  if (mode === 'answer') {
    if (!text.trim()) throw new Error('Write an answer first.');
    return { action: 'answer', output: text };
  }
  let edited: unknown;
  try {
    edited = JSON.parse(text);
  } catch (cause) {
    throw new Error(`That is not JSON: ${(cause as Error).message}`, { cause });
  }
  if (!isRecord(edited)) throw new Error('The arguments must be a JSON object.');
  if (hasInexactNumber(edited)) throw new Error(INEXACT);
  return { action: 'approve', arguments: edited };
}

const INEXACT =
  'A number here is too large for a browser to show or send exactly. Use `runstream approve`.';

function hasInexactNumber(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === 'object' && Object.values(value ?? {}).some(hasInexactNumber);
}
