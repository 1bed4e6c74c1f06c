// What can be done to one run on its own page.

import { type ExecutionView, useSession } from '@runstream/sdk/react';
import { useEffect, useState } from 'react';

import { Composer } from '../parts/Composer.js';
import { go } from '../shell/route.js';
import { useServer } from '../shell/server.js';
import { useStored } from '../shell/stored.js';
import { Ending } from './Ending.js';
import { answering } from './Requests.js';
import { Waiting } from './Waiting.js';

interface Props {
  id: string;
  run: ExecutionView;
  onSent: () => void;
}

/** The box of an unfinished run, under the messages that wait for it. */
export function RunComposer({ id, run: { transcript, steer, cancel, answer }, onSent }: Props) {
  const { client } = useServer();
  // A queued run has no event yet that would name its session.
  const [asked, setAsked] = useState<string | null>();
  const isQueued = transcript.lastSeq === 0;
  useEffect(() => {
    if (!isQueued) return;
    client.executions.get(id).then(
      (run) => setAsked(run.session_id),
      () => setAsked(undefined),
    );
  }, [client, id, isQueued]);
  const sessionId = transcript.sessionId ?? asked;
  const session = useSession(client, sessionId);

  // Only a session lists what waits. Without one, this tab knows what it has sent itself.
  const [json, setJson] = useStored('sessionStorage', `steering ${id}`);
  const sent = JSON.parse(json || '[]') as { after: number; text: string }[];
  const taken = transcript.items.findLast((it) => it.type === 'message' && it.source === 'user');
  const untaken = sent.filter(({ after }) => after >= Number(taken?.id ?? 0));
  const own = untaken.map(({ text }, steering_id) => ({
    run_id: id,
    parent: null,
    steering_id,
    text,
  }));
  const send = async (text: string) => {
    await steer(text);
    if (!sessionId) setJson(JSON.stringify([...untaken, { after: transcript.lastSeq, text }]));
    onSent();
  };
  return (
    <Composer
      draft={id}
      label="Steer the run"
      verb="Steer"
      send={send}
      stop={cancel}
      {...answering(transcript.pending, answer)}
    >
      {sessionId ? (
        <Waiting
          messages={session.waiting.filter(({ run_id }) => run_id === id)}
          withdraw={session.withdraw}
        />
      ) : (
        <Waiting messages={own} />
      )}
    </Composer>
  );
}

/** Its "Try again" leads to the new run. */
export function RunEnding({ id, run: { transcript } }: Omit<Props, 'onSent'>) {
  const { executions } = useServer().client;
  const retry = async () => go(['runs', (await executions.regenerate(id)).executionId]);
  return <Ending transcript={transcript} retry={transcript.lastSeq > 0 ? retry : undefined} />;
}
