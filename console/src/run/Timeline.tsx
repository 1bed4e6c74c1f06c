// A run as rows with bars. Bars are placed by CSS from each row's own times and the run's span, so
// that time passing draws no finished row again.

import type { ToolCallItem, Transcript, TranscriptItem, Usage } from '@runstream/sdk';
import { type CSSProperties, memo, type ReactNode } from 'react';

import { cost, duration, glimpse, tokens, tokensInDetail, words } from '../format.js';
import { Disclosure } from '../parts/Disclosure.js';
import { Icon, type IconName } from '../parts/Icon.js';
import { Windowed } from '../parts/Windowed.js';
import { Long } from '../text/Plain.js';
import { CallDetails, CallName, Files, stateOf } from './Call.js';
import { Documents, ITEMS_A_PAGE } from './Conversation.js';
import { Response } from './Response.js';
import { noteOf } from './notes.js';

/** Where rows stand: the time at which the top run began, and how many sub-agents down they are. */
interface Place {
  origin: number;
  depth: number;
}

/** `now` is the end of the scale. */
export function Timeline({ transcript, now }: { transcript: Transcript; now: number }) {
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
      <Rows transcript={transcript} origin={origin} depth={0} />
    </div>
  );
}

function Rows({ transcript, ...place }: Place & { transcript: Transcript }) {
  return (
    <Windowed items={transcript.items} page={ITEMS_A_PAGE} noun="item">
      {(item) => <ItemRows item={item} {...place} />}
    </Windowed>
  );
}

const ItemRows = memo(function ItemRows({ item, ...place }: Place & { item: TranscriptItem }) {
  const note = noteOf(item);
  const from = item.startedAt;
  if (item.type === 'step') {
    const { step, model = 'runtime', endedAt, usage, finish } = item;
    const kind = note || item.error ? 'failed' : 'step';
    const what = <Name icon="model" name={`Step ${step}`} subject={note?.title ?? model} />;
    const time = endedAt === undefined ? 'streaming' : duration(endedAt - from);
    const facts = [model, finish && `finish: ${words(finish)}`, usage && tokensInDetail(usage)];
    return (
      <>
        <Row {...place} {...{ kind, what, from, time, usage }} to={endedAt}>
          {() => (
            <>
              <p className="muted">{facts.filter(Boolean).join(' · ')}</p>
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
  const name = note?.title ?? (message?.source === 'user' ? 'Steering' : 'Input');
  const what = <Name icon={note ? 'note' : 'chat'} name={name} subject={body} />;
  const usage = item.type === 'compaction' ? item.usage : undefined;
  const kind = note?.isTrouble ? 'failed' : 'moment';
  return (
    <Row {...place} {...{ kind, what, from, usage }} to={from}>
      {() => (
        <>
          <pre>
            <Long text={body || name} />
          </pre>
          <Files files={message?.files ?? []} />
          <Documents documents={message?.documents ?? []} />
        </>
      )}
    </Row>
  );
});

const CallRows = memo(function CallRows(props: Place & { call: ToolCallItem; asked: number }) {
  const { call, asked, origin } = props;
  const { state, delegation, startedAt, endedAt } = call;
  const place = { origin, depth: props.depth + 1 };
  const isWell = state === 'completed' || state === 'running';
  const what = (
    <>
      <CallName call={call} />
      {!isWell && <span className="tag">{stateOf(call)}</span>}
    </>
  );
  const time = call.durationMs === undefined ? undefined : duration(call.durationMs);
  return (
    <>
      <Row
        {...place}
        kind={!isWell ? state : delegation ? 'agent' : 'tool'}
        what={what}
        waitedFrom={asked}
        from={startedAt ?? endedAt}
        to={endedAt}
        time={state === 'running' ? 'running' : startedAt === undefined ? undefined : time}
        usage={delegation?.transcript.summary.usage}
      >
        {() => <CallDetails call={call} />}
      </Row>
      {delegation && (
        <Rows transcript={delegation.transcript} origin={origin} depth={place.depth + 1} />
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
  time?: string | undefined;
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
