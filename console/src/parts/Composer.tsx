import { type KeyboardEvent, useEffect, useRef } from 'react';

import { useStored } from '../shell/stored.js';
import { useAction } from './action.js';
import { Icon } from './Icon.js';
import { Problem } from './notices.js';

type Send = (text: string) => Promise<unknown>;

interface Props {
  /** Names the draft, which outlasts a reload. */
  draft: string;
  label: string;
  /** What Enter does. */
  verb: string;
  send: Send;
  queue?: Send | undefined;
  stop?: (() => Promise<unknown>) | undefined;
  takesFocus?: boolean;
}

/** Enter, unless it ends an input method's word, or there is no Shift to make a new line with. */
export function isSendKey({ key, shiftKey, nativeEvent }: KeyboardEvent): boolean {
  return key === 'Enter' && !shiftKey && !nativeEvent.isComposing && !isTouchOnly();
}

const isTouchOnly = () => matchMedia('(pointer: coarse)').matches;

export function Composer({ draft, label, verb, send, queue, stop, takesFocus }: Props) {
  const [text, setText] = useStored('sessionStorage', `draft ${draft}`);
  const field = useRef<HTMLTextAreaElement>(null);
  const sending = useAction();
  const stopping = useAction();
  useEffect(() => {
    if (takesFocus && !isTouchOnly()) field.current?.focus();
  }, [takesFocus]);

  const deliver = (how: Send) => async () => {
    const sent = field.current?.value ?? '';
    if (!sent.trim()) return;
    await how(sent);
    // What was typed meanwhile stays, and so does a message that could not be sent.
    const now = field.current?.value ?? sent;
    setText(now.startsWith(sent) ? now.slice(sent.length) : now);
  };
  const submit = sending.submit(deliver(send));
  const isIdle = sending.busy || !text.trim();
  const click = (action: typeof sending, work: () => Promise<unknown>) => () => {
    action.run(work);
    if (!isTouchOnly()) field.current?.focus();
  };
  return (
    <div className="dock">
      <Problem title="Not sent" error={sending.error} />
      <Problem title="Not stopped" error={stop && stopping.error} />
      <form className="composer" onSubmit={submit}>
        <textarea
          ref={field}
          rows={1}
          dir="auto"
          aria-label={label}
          placeholder={label}
          value={text}
          onChange={(event) => setText(event.currentTarget.value)}
          onKeyDown={(event) => isSendKey(event) && submit(event)}
        />
        <div className="buttons">
          {stop && (
            <button type="button" className="button" onClick={click(stopping, stop)}>
              <Icon name="stop" /> Stop
            </button>
          )}
          {queue && text.trim() && (
            <button
              type="button"
              className="button"
              title="Send it when this run has ended"
              onClick={click(sending, deliver(queue))}
            >
              Queue
            </button>
          )}
          <button className="button primary" aria-disabled={isIdle}>
            <Icon name="up" /> {verb}
          </button>
        </div>
      </form>
    </div>
  );
}
