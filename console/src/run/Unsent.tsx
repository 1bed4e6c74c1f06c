// What a person has typed into a request and not yet sent. It outlasts a reload, and the request.

import type { Transcript } from '@runstream/sdk';
import { useRef, useState } from 'react';

import { Copy } from '../parts/Copy.js';
import { focusMessageBox } from '../parts/focus.js';
import { Icon, IconButton } from '../parts/Icon.js';
import { keep, recall } from '../shell/stored.js';
import { Long, Plain } from '../text/Plain.js';

export type Mode = 'approve' | 'edit' | 'deny' | 'answer';

export interface Unsent {
  toolName: string;
  mode: Mode;
  texts: Partial<Record<Mode, string>>;
  /** How far the run's log had come. A page that has read less cannot tell that the call is over. */
  seq: number;
  /** This page has sent it, and waits for the answer. */
  isOnItsWay?: boolean;
}

type ByCall = Partial<Record<string, Unsent>>;

/** A run's unsent decisions by their calls, and the way to change or forget one. */
export function useUnsent(executionId: string) {
  const name = `decisions ${executionId}`;
  const latest = useRef<{ name: string; all: ByCall }>(undefined);
  if (latest.current?.name !== name) {
    latest.current = { name, all: JSON.parse(recall('sessionStorage', name) || '{}') as ByCall };
  }
  const known = latest.current;
  const [, redraw] = useState<ByCall>();
  const set = (callId: string, unsent: Unsent | undefined) => {
    known.all = { ...known.all, [callId]: unsent };
    const json = JSON.stringify(known.all, (key, value: unknown) =>
      key === 'isOnItsWay' ? undefined : value,
    );
    keep('sessionStorage', name, json === '{}' ? '' : json);
    redraw(known.all);
  };
  return [known.all, set] as const;
}

const NOUNS = { approve: 'edit', edit: 'edit', deny: 'reason', answer: 'answer' };

interface Props {
  transcript: Transcript;
  all: ByCall;
  dismiss: (callId: string) => void;
}

/** Gives back what was typed for calls that have since been decided elsewhere, or stopped. */
export function Overtaken({ transcript: { pending, lastSeq, stopReason }, all, dismiss }: Props) {
  return Object.entries(all).map(([callId, unsent]) => {
    const text = unsent?.texts[unsent.mode];
    if (!text || unsent.isOnItsWay || lastSeq <= unsent.seq) return null;
    if (pending.some((call) => call.callId === callId)) return null;
    const close = () => {
      dismiss(callId);
      focusMessageBox();
    };
    return (
      <div key={callId} className="request overtaken" role="alert">
        <header>
          <Icon name="alert" />
          <p>
            <Plain text={unsent.toolName} /> was {stopReason === 'cancelled' ? 'stopped or ' : ''}
            decided elsewhere, so your {NOUNS[unsent.mode]} was not used.
          </p>
          <Copy text={text} label="Copy what you typed" />
          <IconButton icon="cross" label="Dismiss" onClick={close} />
        </header>
        <pre>
          <Long text={text} />
        </pre>
      </div>
    );
  });
}
