import type { Session } from '@runstream/sdk';
import { type ReactNode, useLayoutEffect, useRef, useState } from 'react';

import { useAction } from '../parts/action.js';
import { Dialog } from '../parts/Dialog.js';
import { Menu, type MenuItem } from '../parts/Menu.js';
import { Problem } from '../parts/notices.js';
import { go, href } from './route.js';

/** What can be done to a chat as a whole. Each of these also brings the lists of chats up to date. */
export interface ChatCommands {
  rename: (title: string) => Promise<unknown>;
  fork: () => Promise<Session>;
  remove: () => Promise<unknown>;
}

interface Props extends ChatCommands {
  chat: Session;
  label: string;
}

export function ChatMenu({ chat, label, rename, fork, remove }: Props) {
  const [asking, setAsking] = useState<'rename' | 'delete'>();
  const forking = useAction();
  const close = () => setAsking(undefined);
  const items: MenuItem[] = [
    ['edit', 'Rename…', () => setAsking('rename')],
    ['fork', 'Fork', () => forking.run(async () => go(['sessions', (await fork()).id]))],
    ['trash', 'Delete…', () => setAsking('delete')],
  ];
  const erase = async () => {
    const isOpen = location.hash === href(['sessions', chat.id]);
    await remove();
    if (isOpen) go([]);
  };
  return (
    <>
      <Menu {...{ label, items }} />
      {asking === 'rename' && <Renaming title={chat.title ?? ''} {...{ rename, close }} />}
      {asking === 'delete' && (
        <Asking question="Delete this chat?" verb="Delete" isDanger act={erase} close={close}>
          <p className="muted">
            “{chat.title ?? 'Untitled'}” goes, with all its branches, and its runs are stopped. This
            cannot be undone.
          </p>
        </Asking>
      )}
      {forking.error && (
        <Dialog className="confirm" label="Not forked" onClose={forking.forget}>
          <form>
            <Problem title="Not forked" error={forking.error} />
            <div className="buttons">
              <button type="button" className="button" onClick={forking.forget}>
                Close
              </button>
            </div>
          </form>
        </Dialog>
      )}
    </>
  );
}

const LONGEST_TITLE = 200;
const FORK_SUFFIX = ' (fork)';

/** A title that tells a fork from its original. A chat that has none gives none. */
export function forkTitle(title: string | null | undefined): string | undefined {
  if (!title || title.endsWith(FORK_SUFFIX)) return undefined;
  return (
    Array.from(title)
      .slice(0, LONGEST_TITLE - FORK_SUFFIX.length)
      .join('') + FORK_SUFFIX
  );
}

function Renaming(props: Pick<ChatCommands, 'rename'> & { title: string; close: () => void }) {
  const [title, setTitle] = useState(props.title);
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => field.current?.select(), []);
  return (
    <Asking
      question="Rename this chat"
      verb="Rename"
      act={() => props.rename(title.trim())}
      close={props.close}
    >
      <label className="field">
        Title
        <input
          ref={field}
          dir="auto"
          required
          maxLength={LONGEST_TITLE}
          value={title}
          onChange={(event) => setTitle(event.currentTarget.value)}
        />
      </label>
    </Asking>
  );
}

interface AskingProps {
  question: string;
  verb: string;
  isDanger?: boolean;
  act: () => Promise<unknown>;
  close: () => void;
  children: ReactNode;
}

function Asking({ question, verb, isDanger, act, close, children }: AskingProps) {
  const action = useAction();
  return (
    <Dialog className="confirm" label={question} onClose={close}>
      <form onSubmit={action.submit(() => act().then(close))}>
        <h2>{question}</h2>
        {children}
        <Problem error={action.error} />
        <div className="buttons">
          <button type="button" className="button" onClick={close}>
            Cancel
          </button>
          <button
            className={isDanger ? 'button danger' : 'button primary'}
            aria-disabled={action.busy}
          >
            {verb}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
