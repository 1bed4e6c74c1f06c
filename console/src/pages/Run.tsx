import { useExecution } from '@runstream/sdk/react';
import { useCallback, useEffect, useState } from 'react';

import { glimpse, hasEnded } from '../format.js';
import { Copy } from '../parts/Copy.js';
import { Icon } from '../parts/Icon.js';
import { Empty, Problem } from '../parts/notices.js';
import { Scroller } from '../parts/Scroller.js';
import { Status } from '../parts/Status.js';
import { Announcer } from '../run/Announcer.js';
import { RunComposer, RunEnding } from '../run/Controls.js';
import { Conversation } from '../run/Conversation.js';
import { RunFacts } from '../run/Facts.js';
import { ModelInput } from '../run/ModelInput.js';
import { Requests } from '../run/Requests.js';
import { Timeline } from '../run/Timeline.js';
import { Page } from '../shell/Page.js';
import { href, type Route } from '../shell/route.js';
import { isRefusal, usePolled, useServer } from '../shell/server.js';

export function Run({ id, query }: { id: string; query: Route['query'] }) {
  const run = useExecution(useServer().client, id);
  const { transcript, connection, error } = run;
  const [sends, setSends] = useState(0);
  const isDeleted = useIsDeleted(id, hasEnded(transcript.status) ? transcript.lastSeq : undefined);
  const { refresh } = useServer();
  useEffect(refresh, [refresh, transcript.pending.length]);
  if (isDeleted || isRefusal(error, 404) || isRefusal(error, 400)) {
    return (
      <Page title="Not found">
        <Empty title="There is no such run">It was deleted, or belongs to another key.</Empty>
      </Page>
    );
  }
  const { status, items, pending, sessionId, lastSeq } = transcript;
  const isKnown = lastSeq > 0 || connection !== undefined;
  const view = query.view === 'timeline' || query.view === 'input' ? query.view : undefined;
  const isTimeline = view === 'timeline';
  const input = items
    .filter((item) => item.type === 'message')
    .findLast(({ source, role }) => source === 'input' && role === 'user');
  const tab = (label: string, name?: string) => (
    <a href={href(['runs', id], { view: name })} aria-current={name === view ? 'page' : undefined}>
      {label}
    </a>
  );
  return (
    <Page
      title={glimpse(input?.text ?? '') || 'Run'}
      badge={isKnown && <Status {...transcript} />}
      connection={connection}
      needsInput={pending.length > 0}
    >
      <RunFacts transcript={transcript} />
      <nav className="tabs" aria-label="Views of the run">
        {tab('Conversation')}
        {tab('Timeline', 'timeline')}
        {tab('Model input', 'input')}
        <span className="gap" />
        <span className="run-id roomy">
          <code>{id}</code>
          <Copy text={id} label="Copy the run's id" />
        </span>
        {sessionId && (
          <a className="to-chat" href={href(['sessions', sessionId])} aria-label="Open the chat">
            <Icon name="chat" />
            <span className="roomy">Open the chat</span>
          </a>
        )}
      </nav>
      {view === 'input' ? (
        <ModelInput {...{ id, transcript, query }} />
      ) : (
        <Scroller
          key={view}
          label={isTimeline ? 'Timeline' : 'Conversation'}
          className={isTimeline ? 'full' : ''}
          rewind={sends}
        >
          <div className="turn">
            {isKnown && lastSeq === 0 && <Empty title="This run is waiting for its turn" />}
            {!isTimeline && <Conversation transcript={transcript} />}
            {isTimeline && lastSeq > 0 && <Timeline transcript={transcript} />}
            <Requests transcript={transcript} />
            <RunEnding id={id} run={run} />
            <Problem title="Cannot read the run" error={error} />
          </div>
        </Scroller>
      )}
      <Announcer transcript={transcript} />
      {isKnown && !hasEnded(status) && (
        <RunComposer id={id} run={run} onSent={() => setSends((count) => count + 1)} />
      )}
    </Page>
  );
}

/** The stream of a run that has ended is closed, so it cannot tell. `lastSeq` is known from then on. */
function useIsDeleted(id: string, lastSeq: number | undefined): boolean {
  const { executions } = useServer().hasty;
  const look = useCallback(
    async (signal: AbortSignal) => lastSeq && executions.events(id, { after: lastSeq, signal }),
    [executions, id, lastSeq],
  );
  return isRefusal(usePolled(look).error, 404);
}
