// A run as rows with bars. Bars are placed by CSS from each row's own times and the run's span, so
// that time passing draws no finished row again.

import type { ToolCallItem, Transcript, TranscriptItem, Usage } from '@runstream/sdk';
import { type CSSProperties, memo, type ReactNode } from 'react';

import {
  cost,
  duration,
  glimpse,
  hasEnded,
  ROLES,
  tokens,
  tokensInDetail,
  words,
} from '../format.js';
import { Disclosure } from '../parts/Disclosure.js';
import { Icon, type IconName } from '../parts/Icon.js';
import { Windowed } from '../parts/Windowed.js';
import { useClock } from '../shell/clock.js';
import { href } from '../shell/route.js';
import { Long } from '../text/Plain.js';
import { CallDetails, CallName, Files, stateOf, toneOf } from './Call.js';
import { Documents, ITEMS_A_PAGE } from './Conversation.js';
import { inputAddress } from './ModelInput.js';
import { Response } from './Response.js';
import { noteOf } from './notes.js';

/** Where rows stand. */
interface Place {
  /** The time at which the top run began. */
  origin: number;
  /** How many sub-agents down they are. */
  depth: number;
  /** The top run. It is left out for an outside agent, whose model's input is not known. */
  run: string | undefined;
  /** Their sub-agent's task. */
  task?: string;
}

export function Timeline({ transcript }: { transcript: Transcript }) {
  const { status, updatedAt = 0, executionId: run } = transcript;
  const clock = useClock(!hasEnded(status));
  const now = hasEnded(status) ? updatedAt : Math.max(updatedAt, clock);
  const origin = transcript.startedAt ?? now;
  const span = Math.max(1, now - origin);
  return (
    <div className="timeline" style={{ '--span': String(span) } as CSSProperties}>
      <div className="row head" aria-hidden="true">
        <span className="what">Step</span>
        <span className="scale">
          <span>0</span>
          <span>{duration(span / 2)}</span>
          <span>{duration(span)}</span>
        </span>
        <span className="figure">Time</span>
        <span className="figure">Tokens</span>
        <span className="figure">Cost</span>
      </div>
      <Rows {...{ transcript, origin, run }} depth={0} />
    </div>
  );
}

function Rows({ transcript, ...place }: Place & { transcript: Transcript }) {
  return (
    <Windowed items={transcript.items} page={ITEMS_A_PAGE} noun="item">
      {(item) => (
        <ItemRows item={item} {...place} run={transcript.format ? undefined : place.run} />
      )}
    </Windowed>
  );
}

const ItemRows = memo(function ItemRows({ item, ...place }: Place & { item: TranscriptItem }) {
  const note = noteOf(item);
  const from = item.startedAt;
  if (item.type === 'step') {
    const { step, model, endedAt, usage, finish } = item;
    // The runtime answers in the model's place only at the step limit.
    if (!model)
      return (
        <Moment
          {...place}
          {...{ from }}
          kind="trouble"
          icon="stop"
          name="Step limit"
          body={item.text}
        />
      );
    const isCut = item.state === 'discarded' && !item.error;
    const kind = isCut ? 'failed cut' : note || item.error ? 'failed' : 'step';
    const what = <Name icon="model" name={`Step ${step}`} subject={note?.title ?? model} />;
    const time = isCut ? UNKNOWN : endedAt ? duration(endedAt - from) : <Elapsed since={from} />;
    const input =
      place.run && href(...inputAddress(place.run, { step: item.id, task: place.task }));
    const facts = [model, finish && `finish: ${words(finish)}`, usage && tokensInDetail(usage)];
    return (
      <>
        <Row {...place} {...{ kind, what, from, time, usage }} to={endedAt}>
          {() => (
            <>
              <p className="muted">{facts.filter(Boolean).join(' · ')}</p>
              {input && <a href={input}>What the model was given</a>}
              {item.error && <pre>{item.error.message}</pre>}
              <Response step={item} />
            </>
          )}
        </Row>
        <Windowed items={item.calls} page={ITEMS_A_PAGE} noun="call">
          {(call) => <CallRows call={call} asked={endedAt ?? from} {...place} />}
        </Windowed>
      </>
    );
  }
  // A sub-agent's task is already on the row of its call.
  const isTask = item.type === 'message' && item.source === 'input' && place.depth > 0;
  if (isTask || (!note && item.type !== 'message')) return null;
  const message = item.type === 'message' ? item : undefined;
  const body = note?.body ?? message?.text ?? '';
  const sender = message?.source === 'user' ? 'Steering' : ROLES[message?.role ?? 'user'];
  const usage = item.type === 'compaction' ? item.usage : undefined;
  const kind = note?.isTrouble ? 'failed' : 'moment';
  return (
    <Moment
      {...place}
      {...{ kind, from, body, usage }}
      icon={note ? 'note' : 'chat'}
      name={note?.title ?? sender}
    >
      <Files files={message?.files ?? []} />
      <Documents documents={message?.documents ?? []} />
    </Moment>
  );
});

interface MomentProps extends Pick<RowProps, keyof Place | 'kind' | 'usage'> {
  from: number;
  icon: IconName;
  name: string;
  body: string;
  children?: ReactNode;
}

/** A row for something that took no time. */
function Moment({ icon, name, body, children, ...row }: MomentProps) {
  return (
    <Row {...row} what={<Name icon={icon} name={name} subject={body} />} to={row.from}>
      {() => (
        <>
          <pre>
            <Long text={body || name} />
          </pre>
          {children}
        </>
      )}
    </Row>
  );
}

/** The log says when the run went on after a crash, and not when the crash was. */
const UNKNOWN = <span title="It was cut off at some time within its bar">unknown</span>;

function Elapsed({ since }: { since: number }) {
  return <>{duration(useClock(true) - since)}</>;
}

const CallRows = memo(function CallRows(props: Place & { call: ToolCallItem; asked: number }) {
  const { call, asked, ...above } = props;
  const { state, delegation, startedAt, endedAt, durationMs } = call;
  const place = { ...above, depth: above.depth + 1 };
  const tone = toneOf(call);
  const isWell = tone === 'completed' || tone === 'running';
  const what = (
    <>
      <CallName call={call} />
      {!isWell && <span className="tag">{stateOf(call)}</span>}
    </>
  );
  const isCut = call.failure === 'outcome_unknown';
  const taken = isCut ? UNKNOWN : durationMs !== undefined && duration(durationMs);
  const time = startedAt && (state === 'running' ? <Elapsed since={startedAt} /> : taken);
  return (
    <>
      <Row
        {...place}
        kind={isCut ? 'failed cut' : !isWell ? tone : delegation ? 'agent' : 'tool'}
        what={what}
        waitedFrom={asked}
        from={startedAt ?? endedAt}
        to={endedAt}
        time={time}
        usage={delegation?.transcript.summary.usage}
      >
        {() => <CallDetails call={call} />}
      </Row>
      {delegation && (
        <Rows
          {...place}
          transcript={delegation.transcript}
          task={delegation.delegationId}
          depth={place.depth + 1}
        />
      )}
    </>
  );
});

function Name({ icon, name, subject }: { icon: IconName; name: string; subject: string }) {
  return (
    <>
      <Icon name={icon} />
      <span className="name clipped">{glimpse(name)}</span>
      <span className="subject clipped">{glimpse(subject)}</span>
    </>
  );
}

interface RowProps extends Place {
  kind: string;
  what: ReactNode;
  /** When it was asked for, if it then waited for input or for its turn. */
  waitedFrom?: number;
  /** A time that has not come yet is `undefined`. */
  from: number | undefined;
  to: number | undefined;
  time?: ReactNode;
  usage?: Usage | undefined;
  children: () => ReactNode;
}

function Row({ origin, depth, kind, what, waitedFrom, from, to, time, usage, children }: RowProps) {
  const at = (moment?: number) => (moment === undefined ? 'var(--span)' : String(moment - origin));
  const bar = (className: string, start?: number, end?: number) => (
    <span className={className} style={{ '--from': at(start), '--to': at(end) } as CSSProperties} />
  );
  const summary = (
    <span className="row" style={{ '--depth': String(depth) } as CSSProperties}>
      <span className="what">{what}</span>
      <span className="track">
        {waitedFrom !== undefined && bar('wait', waitedFrom, from)}
        {from !== undefined && bar('bar', from, to)}
      </span>
      <span className="figure">{time}</span>
      <span className="figure">
        {usage && tokens(usage)}
        {usage && <span className="spoken"> tokens</span>}
      </span>
      <span className="figure">{usage && cost(usage)}</span>
    </span>
  );
  return (
    <Disclosure className={kind} summary={summary}>
      {children}
    </Disclosure>
  );
}
