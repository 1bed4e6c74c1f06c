// One turn of a chat: a message, what the agent made of it, and what can be done with both.

import { answerIn, type MessageItem, promptIn } from '@runstream/sdk';
import type { SessionView, Turn } from '@runstream/sdk/react';
import { memo, useLayoutEffect, useMemo, useRef, useState } from 'react';

import { cost, duration, hasEnded, tokens } from '../format.js';
import { useAction } from '../parts/action.js';
import { Copy } from '../parts/Copy.js';
import { focusMessageBox } from '../parts/focus.js';
import { IconButton } from '../parts/Icon.js';
import { Problem } from '../parts/notices.js';
import { go, href } from '../shell/route.js';
import { useStored } from '../shell/stored.js';
import { Bubble, Conversation, IsFollowed, Item, Proceed } from './Conversation.js';
import { Editor } from './Editor.js';
import { Ending } from './Ending.js';
import { Requests } from './Requests.js';

export type Commands = Pick<SessionView, 'send' | 'edit' | 'regenerate' | 'switchTo' | 'fork'>;

interface Props {
  turn: Turn;
  /** No turn follows it. */
  isLast: boolean;
  commands: Commands;
}

export const TurnView = memo(function TurnView({ turn, isLast, commands }: Props) {
  const { executionId: id, transcript, queuedMessage } = turn;
  const { status, items } = transcript;
  const prompt = promptIn(transcript);
  const before = prompt ? items.indexOf(prompt) : -1;
  // An edit takes the place of the whole input, so it would lose any other message in it.
  const [, second] = items;
  const isSole = second?.type !== 'message' || second.source !== 'input';
  const canGoOn = isLast && hasEnded(status);
  // It is a context's value, so a new function would render every message again.
  const proceed = useMemo(
    () => (canGoOn ? () => commands.send('Continue.') : undefined),
    [canGoOn, commands],
  );
  return (
    <article className={isLast ? 'turn last' : 'turn'}>
      <div key={id} className="turn">
        {before > 0 && items.slice(0, before).map((item) => <Item key={item.id} item={item} />)}
        {prompt &&
          (isSole ? <Prompt {...{ id, prompt }} edit={commands.edit} /> : <Bubble {...prompt} />)}
        {typeof queuedMessage === 'string' && <Bubble text={queuedMessage} />}
        {status === 'queued' && queuedMessage !== undefined && (
          <div className="note">
            <span className="spinner" /> Waiting to start
          </div>
        )}
        <Proceed.Provider value={proceed}>
          <IsFollowed.Provider value={!isLast}>
            <Conversation transcript={transcript} skip={before + 1} />
          </IsFollowed.Provider>
        </Proceed.Provider>
        {status !== 'queued' && <Requests transcript={transcript} />}
        <Ending
          transcript={transcript}
          retry={canGoOn && prompt ? () => commands.regenerate(id) : undefined}
          proceed={proceed}
        />
      </div>
      <Footer {...{ turn, commands }} />
    </article>
  );
});

function Prompt({
  id,
  prompt,
  edit,
}: { id: string; prompt: MessageItem } & Pick<Commands, 'edit'>) {
  // An edit that was begun opens again after a reload.
  const [draft, setDraft] = useStored('sessionStorage', `edit ${id}`);
  const [isEditing, setEditing] = useState(draft !== '');
  const actions = useRef<HTMLDivElement>(null);
  const wasCancelled = useRef(false);
  useLayoutEffect(() => {
    if (wasCancelled.current)
      actions.current?.querySelector<HTMLElement>('.editable button')?.focus();
    wasCancelled.current = false;
  }, [isEditing]);

  if (isEditing) {
    const close = (isSent: boolean) => {
      wasCancelled.current = !isSent;
      setDraft('');
      setEditing(false);
      if (isSent) focusMessageBox();
    };
    return (
      <Editor
        {...{ prompt, draft, setDraft, close }}
        send={(text, keep) => edit(id, text, { keep })}
      />
    );
  }
  return (
    <Bubble {...prompt}>
      <div ref={actions} className="actions">
        {prompt.text && <Copy text={prompt.text} label="Copy the message" />}
        <span className="editable">
          <IconButton icon="edit" label="Edit the message" onClick={() => setEditing(true)} />
        </span>
      </div>
    </Bubble>
  );
}

/** It stays as the turn's version changes, so the focus does too. */
function Footer({
  turn: { executionId: id, transcript, siblings },
  commands,
}: Omit<Props, 'isLast'>) {
  const { status, summary, items } = transcript;
  const action = useAction();
  const versions = useRef<HTMLSpanElement>(null);
  useLayoutEffect(() => {
    const { current } = versions;
    if (current?.contains(document.activeElement)) current.scrollIntoView({ block: 'nearest' });
  }, [id, status]);

  const at = siblings.indexOf(id);
  const step = (icon: 'back' | 'chevron', label: string, to: string | undefined) => (
    <IconButton
      {...{ icon, label }}
      isOff={!to}
      onClick={() => action.run(() => commands.switchTo(to ?? id))}
    />
  );
  const regenerate = () => {
    action.run(() => commands.regenerate(id));
    focusMessageBox();
  };
  const fork = async () => go(['sessions', (await commands.fork(id)).id]);
  const figures = [
    duration(summary.duration_ms),
    `${tokens(summary.usage)} tokens`,
    cost(summary.usage),
  ];
  const isOver = hasEnded(status);
  return (
    <>
      <footer className="actions">
        {siblings.length > 1 && (
          <span ref={versions} className="versions" role="group" aria-label="Versions">
            {step('back', 'Previous version', siblings[at - 1])}
            <span aria-live="polite">
              {at + 1} / {siblings.length}
            </span>
            {step('chevron', 'Next version', siblings[at + 1])}
          </span>
        )}
        {isOver && items.some((item) => item.type === 'step' && item.text) && (
          <Copy text={() => answerIn(transcript)} label="Copy the answer" />
        )}
        {isOver && <IconButton icon="repeat" label="Regenerate" onClick={regenerate} />}
        {isOver && (
          <IconButton icon="fork" label="Fork from here" onClick={() => action.run(fork)} />
        )}
        {status === 'running' && <span className="working" />}
        <span className="figures">
          {isOver && `${figures.filter(Boolean).join(' · ')} · `}
          <a href={href(['runs', id], { view: 'timeline' })}>Timeline</a>
        </span>
      </footer>
      <Problem error={action.error} />
    </>
  );
}
