import type { FileInfo, OnBusy, WaitingMessage } from '@runstream/sdk';
import { useSession } from '@runstream/sdk/react';
import { useMemo, useState } from 'react';

import { hasEnded } from '../format.js';
import { useAction } from '../parts/action.js';
import { Composer } from '../parts/Composer.js';
import { focusMessageBox } from '../parts/focus.js';
import { Empty, Problem } from '../parts/notices.js';
import { Scroller } from '../parts/Scroller.js';
import { Announcer } from '../run/Announcer.js';
import { answering } from '../run/Requests.js';
import { type Commands, TurnView } from '../run/Turn.js';
import { isSteering, Waiting } from '../run/Waiting.js';
import { ChatMenu, forkTitle } from '../shell/ChatMenu.js';
import { useFoundBranch } from '../shell/found.js';
import { Page } from '../shell/Page.js';
import { isRefusal, useServer } from '../shell/server.js';

/** `q` is the search that led here, if one did. */
export function Chat({ id, q }: { id: string; q: string | undefined }) {
  const session = useSession(useServer().client, id);
  const { session: info, activeId, error, send, edit, regenerate, switchTo, fork } = session;
  const [starts, setStarts] = useState(0);
  const action = useAction();
  useFoundBranch(session, q);
  const title = info?.title;
  const commands = useMemo((): Commands => {
    // Whatever starts a run brings the view to its end.
    const shown = <T,>(started: Promise<T>) =>
      started.finally(() => setStarts((count) => count + 1));
    return {
      send: (...message) => shown(send(...message)),
      edit: (...message) => shown(edit(...message)),
      regenerate: (...run) => shown(regenerate(...run)),
      switchTo,
      fork: (from) => fork(from, { title: forkTitle(title) }),
    };
  }, [send, edit, regenerate, switchTo, fork, title]);

  if (isRefusal(error, 404) || isRefusal(error, 400)) {
    return (
      <Page title="Not found">
        <Empty title="There is no such session">It was deleted, or belongs to another key.</Empty>
      </Page>
    );
  }
  // The queued turns that follow the one at work stay above the box, where they cannot scroll away.
  const firstOpen = session.turns.find(
    ({ executionId, waiting }) => executionId === activeId || waiting.some(isQueued),
  );
  const turns = session.turns.filter((turn) => turn === firstOpen || !turn.waiting.some(isQueued));
  const waiting = session.waiting.filter(
    (it) => isSteering(it) || it.run_id !== firstOpen?.executionId,
  );
  const isShown = (run: string) => session.turns.some(({ executionId }) => executionId === run);
  const isElsewhere = activeId && info?.head !== activeId && !isShown(activeId) && !session.loading;
  const current = turns.find(({ transcript }) => !hasEnded(transcript.status)) ?? turns.at(-1);
  const sendOr = (onBusy: OnBusy) => (text: string, files: FileInfo[]) =>
    commands.send(text, { onBusy, files });
  const steers = activeId !== undefined && !isElsewhere;
  // A fork cannot share a run that has not ended.
  const lastEnded = turns.findLast(({ transcript }) => hasEnded(transcript.status))?.executionId;
  return (
    <Page
      title={info ? (info.title ?? 'Untitled') : 'Chat'}
      badge={info && <span className="tag roomy">{info.agent}</span>}
      actions={
        info && (
          <ChatMenu
            chat={info}
            label="Chat options"
            rename={session.rename}
            fork={() => commands.fork(lastEnded)}
            remove={session.remove}
          />
        )
      }
      connection={session.connection}
      needsInput={session.pending.length > 0}
    >
      <button className="skip" onClick={focusMessageBox}>
        Skip to the message box
      </button>
      <Scroller label="Conversation" className="chat" rewind={starts}>
        {session.hasOlder && (
          <div className="more">
            <button className="button quiet" onClick={() => action.run(session.loadOlder)}>
              Show earlier turns
            </button>
          </div>
        )}
        {!session.loading && turns.length === 0 && <Empty title="No messages yet" />}
        {turns.map((turn) => (
          <TurnView
            key={turn.siblings[0] ?? turn.executionId}
            isLast={turn === session.turns.at(-1)}
            {...{ turn, commands }}
          />
        ))}
        <Problem title="Cannot read the session" error={error} />
      </Scroller>
      <Announcer transcript={current?.transcript} />
      <Composer
        draft={id}
        label={steers ? 'Steer the run' : `Message ${info?.agent ?? 'the agent'}`}
        verb={steers ? 'Steer' : activeId ? 'Queue' : 'Send'}
        send={sendOr(steers ? 'steer' : 'queue')}
        {...(steers && answering(session.pending, session.answer))}
        queue={steers ? sendOr('queue') : undefined}
        stop={activeId ? session.stop : undefined}
        attach={{ user: info?.user }}
        takesFocus
      >
        <Problem error={action.error} />
        {isElsewhere && (
          <div className="tray">
            <div>
              <span className="text">
                A run on another branch{' '}
                {session.pending.length > 0 ? 'needs input' : 'is under way'}.
              </span>
              <button className="button quiet" onClick={() => action.run(() => switchTo(activeId))}>
                Show it
              </button>
            </div>
          </div>
        )}
        <Waiting messages={waiting} withdraw={session.withdraw} isShown={isShown} />
      </Composer>
    </Page>
  );
}

function isQueued(message: WaitingMessage): boolean {
  return !isSteering(message);
}
