import type { Transcript } from '@runstream/sdk';
import { useExecution } from '@runstream/sdk/react';
import { useEffect, useState } from 'react';

import { cost, date, duration, glimpse, hasEnded, tokens, tokensInDetail } from '../format.js';
import { Copy } from '../parts/Copy.js';
import { Empty, Problem, Status } from '../parts/notices.js';
import { Scroller } from '../parts/Scroller.js';
import { Announcer } from '../run/Announcer.js';
import { RunComposer, RunEnding } from '../run/Controls.js';
import { Conversation } from '../run/Conversation.js';
import { Requests } from '../run/Requests.js';
import { Timeline } from '../run/Timeline.js';
import { Page } from '../shell/Page.js';
import { href } from '../shell/route.js';
import { isRefusal, useServer } from '../shell/server.js';

export function Run({ id, view }: { id: string; view: string | undefined }) {
  const run = useExecution(useServer().client, id);
  const { transcript, connection, error } = run;
  const [sends, setSends] = useState(0);
  if (isRefusal(error, 404) || isRefusal(error, 400)) {
    return (
      <Page title="Not found">
        <Empty title="There is no such run">It was deleted, or belongs to another key.</Empty>
      </Page>
    );
  }
  const { status, items, pending, sessionId, lastSeq } = transcript;
  const isKnown = lastSeq > 0 || connection !== undefined;
  const isTimeline = view === 'timeline';
  const input = items.find((item) => item.type === 'message');
  const tab = (label: string, name?: string) => (
    <a
      href={href(['runs', id], { view: name })}
      aria-current={isTimeline === (name === 'timeline') ? 'page' : undefined}
    >
      {label}
    </a>
  );
  return (
    <Page
      title={glimpse(input?.text ?? '') || 'Run'}
      badge={isKnown && <Status status={status} />}
      connection={connection}
      needsInput={pending.length > 0}
    >
      <Facts transcript={transcript} />
      <nav className="tabs" aria-label="Views of the run">
        {tab('Conversation')}
        {tab('Timeline', 'timeline')}
        <span className="run-id roomy">
          <code>{id}</code>
          <Copy text={id} label="Copy the run's id" />
        </span>
        {sessionId && <a href={href(['sessions', sessionId])}>Open the chat</a>}
      </nav>
      <Scroller
        key={view}
        label={isTimeline ? 'Timeline' : 'Conversation'}
        className={isTimeline ? 'full' : ''}
        rewind={sends}
      >
        <div className="turn">
          {isKnown && lastSeq === 0 && <Empty title="This run is waiting for its turn" />}
          {!isTimeline && <Conversation transcript={transcript} />}
          {isTimeline && lastSeq > 0 && <TickingTimeline transcript={transcript} />}
          <Requests transcript={transcript} />
          <RunEnding id={id} run={run} />
          <Problem title="Cannot read the run" error={error} />
        </div>
      </Scroller>
      <Announcer transcript={transcript} />
      {isKnown && !hasEnded(status) && (
        <RunComposer id={id} run={run} onSent={() => setSends((count) => count + 1)} />
      )}
    </Page>
  );
}

function Facts({ transcript: { agentName, startedAt, summary } }: { transcript: Transcript }) {
  const { usage } = summary;
  const facts: [name: string, value: string | number | undefined, detail?: string][] = [
    ['Agent', agentName],
    ['Started', startedAt && date(startedAt)],
    ['Time', duration(summary.duration_ms), 'Without the time spent waiting for input'],
    ['Steps', summary.steps.toLocaleString('en')],
    ['Tool calls', summary.tool_calls.toLocaleString('en')],
    ['Tokens', tokens(usage), tokensInDetail(usage)],
    ['Cost', cost(usage), usage.cost_usd === null ? 'No price is known' : undefined],
  ];
  return (
    <dl className="facts">
      {facts.map(([name, value, detail]) => (
        <div key={name} title={detail}>
          <dt>{name}</dt>
          <dd>{value ?? '–'}</dd>
        </div>
      ))}
    </dl>
  );
}

const TICK_MS = 500;

/** Between events, time is counted on from the latest, as the server's clock may differ from ours. */
function TickingTimeline({ transcript }: { transcript: Transcript }) {
  const { status, updatedAt = 0 } = transcript;
  const [ticked, setTicked] = useState(0);
  useEffect(() => {
    if (status !== 'running') return;
    const began = performance.now();
    const timer = setInterval(() => setTicked(updatedAt + performance.now() - began), TICK_MS);
    return () => clearInterval(timer);
  }, [status, updatedAt]);
  const now = hasEnded(status) ? updatedAt : Math.max(updatedAt, ticked);
  return <Timeline transcript={transcript} now={now} />;
}
