import type { MessageItem } from '@runstream/sdk';
import { useLayoutEffect, useRef, useState } from 'react';

import { useAction } from '../parts/action.js';
import { isSendKey, useGrowing } from '../parts/Composer.js';
import { IconButton } from '../parts/Icon.js';
import { Problem } from '../parts/notices.js';
import { Plain } from '../text/Plain.js';

type Attached = Pick<MessageItem, 'files' | 'documents'>;

interface Props {
  prompt: MessageItem;
  draft: string;
  setDraft: (text: string) => void;
  send: (text: string, keep: Attached) => Promise<unknown>;
  close: (isSent: boolean) => void;
}

/** Takes a message's place while it is edited. */
export function Editor({ prompt, draft, setDraft, send, close }: Props) {
  const [text, setText] = useState(draft || prompt.text);
  const [{ files, documents }, setKept] = useState<Attached>(prompt);
  const field = useRef<HTMLTextAreaElement>(null);
  const action = useAction();
  useLayoutEffect(() => {
    const box = field.current;
    box?.focus();
    box?.setSelectionRange(box.value.length, box.value.length);
  }, []);
  useGrowing(field, text);

  const attached = [...files, ...documents];
  const isEmpty = !text.trim() && attached.length === 0;
  const submit = action.submit(async () => {
    if (isEmpty) return;
    await send(text, { files, documents });
    close(true);
  });
  const drop = (gone: unknown) => {
    setKept({
      files: files.filter((it) => it !== gone),
      documents: documents.filter((it) => it !== gone),
    });
    field.current?.focus();
  };
  return (
    <form
      className="editor"
      onSubmit={submit}
      onKeyDown={({ key }) => key === 'Escape' && close(false)}
    >
      {attached.length > 0 && (
        <ul className="attachments" aria-label="Attachments">
          {attached.map((file, index) => (
            <li key={index} className="chip">
              <div className="clipped">
                <Plain text={file.name ?? 'File'} />
              </div>
              <IconButton
                icon="cross"
                label={`Remove ${file.name ?? 'the file'}`}
                onClick={() => drop(file)}
              />
            </li>
          ))}
        </ul>
      )}
      <textarea
        ref={field}
        rows={1}
        dir="auto"
        aria-label="Edited message"
        value={text}
        onChange={({ currentTarget: { value } }) => {
          setText(value);
          setDraft(value);
        }}
        onKeyDown={(event) => isSendKey(event) && submit(event)}
      />
      <Problem title="Not sent" error={action.error} />
      <div className="buttons">
        <span className="muted">The old version stays, on a branch of its own.</span>
        <button type="button" className="button" onClick={() => close(false)}>
          Cancel
        </button>
        <button className="button primary" aria-disabled={action.busy || isEmpty}>
          {action.busy ? 'Sending…' : 'Send the edit'}
        </button>
      </div>
    </form>
  );
}
