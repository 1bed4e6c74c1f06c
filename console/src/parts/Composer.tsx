import {
  type ClipboardEvent,
  type KeyboardEvent,
  type ReactNode,
  useEffect,
  useLayoutEffect,
  useRef,
  useState,
} from 'react';

import { glimpse } from '../format.js';
import { useAction } from './action.js';
import { Attachments, useDrop } from './Attachments.js';
import { type Send, useDraft } from './draft.js';
import { focusMessageBox, isTouchOnly } from './focus.js';
import { Icon, IconButton } from './Icon.js';
import { Problem } from './notices.js';

interface Props {
  /** Names the draft, which outlasts a reload. */
  draft: string;
  label: string;
  /** What Enter does. */
  verb: string;
  send: Send;
  /** Starts a later turn. While there is one, a message with files is sent this way. */
  queue?: Send | undefined;
  stop?: (() => Promise<unknown>) | undefined;
  /** Files can be attached, and are this user's. */
  attach?: { user?: string | null | undefined };
  takesFocus?: boolean;
  /** What stays in view above the box. */
  children?: ReactNode;
}

/** Enter, unless it ends an input method's word, or there is no Shift to make a new line with. */
export function isSendKey({ key, shiftKey, nativeEvent }: KeyboardEvent): boolean {
  return key === 'Enter' && !shiftKey && !nativeEvent.isComposing && !isTouchOnly();
}

export function Composer(props: Props) {
  const { label, verb, send, queue, stop, attach, takesFocus } = props;
  const { text, setText, files, sending, error, deliver } = useDraft(props.draft, attach?.user);
  const field = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const [stopping, attaching] = [useAction(), useAction()];
  useLayoutEffect(() => {
    const box = field.current;
    if (!takesFocus || isTouchOnly() || !box) return;
    box.focus();
    box.setSelectionRange(box.value.length, box.value.length);
  }, [takesFocus]);
  useGrowing(field, text);

  const add = (added: File[]) =>
    attaching.run(async () => {
      if (sending !== undefined) throw new Error('Wait until your last message has been sent.');
      files.add(added);
      return Promise.resolve();
    });
  const isDropping = useDrop(attach && add);
  const pasted = (event: ClipboardEvent) => {
    const { files: given, types } = event.clipboardData;
    // An office program puts a picture of the copied text beside it.
    const isText = types.includes('text/plain') && types.includes('text/html');
    if (!attach || given.length === 0 || isText) return;
    event.preventDefault();
    add([...given]);
  };

  const hasFiles = files.uploads.length > 0;
  const sendBy = (how: Send) => (event: { preventDefault: () => void }) => {
    event.preventDefault();
    const message = field.current?.value ?? '';
    if (!message.trim() && !hasFiles) return;
    attaching.forget();
    deliver(how, message.trim() ? message : '');
    if (!isTouchOnly()) field.current?.focus();
  };
  // Files can neither steer a run nor answer a question.
  const onlyQueues = hasFiles && queue !== undefined;
  const submit = sendBy(onlyQueues ? queue : send);
  const isEmpty = !text.trim() && !hasFiles;
  const isOff = sending !== undefined || isEmpty;
  return (
    <div className="dock">
      {props.children}
      {sending !== undefined && <Sending text={sending} />}
      <Problem title="Not sent" error={error} />
      <Problem title="Not attached" error={attaching.error} />
      <Problem title="Not stopped" error={stop && stopping.error} />
      <form className={isDropping ? 'composer dropping' : 'composer'} onSubmit={submit}>
        <Attachments {...files} />
        <textarea
          ref={field}
          rows={1}
          dir="auto"
          aria-label={label}
          placeholder={isDropping ? 'Drop the files to attach them' : label}
          value={text}
          onChange={(event) => setText(event.currentTarget.value)}
          onKeyDown={(event) => isSendKey(event) && submit(event)}
          onPaste={pasted}
        />
        <div className="buttons">
          {attach && (
            <IconButton
              icon="attach"
              label="Attach files"
              onClick={() => picker.current?.click()}
            />
          )}
          {attach && (
            <input
              ref={picker}
              type="file"
              multiple
              hidden
              onChange={({ currentTarget: input }) => {
                add([...(input.files ?? [])]);
                input.value = '';
              }}
            />
          )}
          {queue && !isEmpty && !onlyQueues && (
            <button
              type="button"
              className="button"
              title="Send it when this run has ended"
              aria-disabled={isOff}
              onClick={sendBy(queue)}
            >
              Queue
            </button>
          )}
          {stop && !isEmpty && (
            <button className="button primary" aria-disabled={isOff}>
              {onlyQueues ? 'Queue' : verb}
            </button>
          )}
          {/* Stop is last, so that nothing that comes or goes moves it under the pointer. */}
          {stop ? (
            <button
              key="stop"
              type="button"
              className="button round stop"
              aria-label="Stop"
              title="Stop"
              aria-disabled={stopping.busy}
              onClick={() => {
                stopping.run(stop);
                focusMessageBox();
              }}
            >
              <Icon name="stop" />
            </button>
          ) : (
            <button
              key="send"
              className="button round primary"
              aria-label={verb}
              title={verb}
              aria-disabled={isOff}
            >
              <Icon name="up" />
            </button>
          )}
        </div>
      </form>
    </div>
  );
}

/** A message that takes less than this to send needs no word. */
const UNNOTICED_MS = 250;

function Sending({ text }: { text: string }) {
  const [isSlow, setSlow] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setSlow(true), UNNOTICED_MS);
    return () => clearTimeout(timer);
  }, []);
  if (!isSlow) return null;
  return (
    <div className="tray">
      <div role="status" aria-label="Sending">
        <span className="tag">
          <span className="spinner" /> Sending…
        </span>
        <span className="clipped">{glimpse(text)}</span>
      </div>
    </div>
  );
}

/** Makes a box as tall as its text, in browsers that have no `field-sizing` to do it. */
export function useGrowing(field: { current: HTMLTextAreaElement | null }, text: string): void {
  useLayoutEffect(() => {
    const box = field.current;
    if (!box || CSS.supports('field-sizing', 'content')) return;
    box.style.height = 'auto';
    box.style.height = `${box.scrollHeight}px`;
  }, [field, text]);
}
