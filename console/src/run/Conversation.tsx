import type { MessageItem, StepItem, Transcript, TranscriptItem } from '@runstream/sdk';
import { memo } from 'react';

import { glimpse } from '../format.js';
import { Disclosure } from '../parts/Disclosure.js';
import { Icon } from '../parts/Icon.js';
import { Windowed } from '../parts/Windowed.js';
import { Markdown } from '../text/Markdown.js';
import { Long } from '../text/Plain.js';
import { Call, Files } from './Call.js';
import { type Note, noteOf } from './notes.js';

export const ITEMS_A_PAGE = 40;

export const Conversation = memo(function Conversation(props: { transcript: Transcript }) {
  return (
    <Windowed items={props.transcript.items} page={ITEMS_A_PAGE} noun="item">
      {(item) => <Item item={item} />}
    </Windowed>
  );
});

const Item = memo(function Item({ item }: { item: TranscriptItem }) {
  const note = noteOf(item);
  if (note) return <NoteLine {...note} />;
  if (item.type === 'message') return <Message message={item} />;
  if (item.type !== 'step') return null;
  return (
    <>
      <Response step={item} />
      {item.calls.length > 0 && (
        <div className="calls">
          <Windowed items={item.calls} page={ITEMS_A_PAGE} noun="call">
            {(call) => <Call call={call} />}
          </Windowed>
        </div>
      )}
    </>
  );
});

function NoteLine({ title, body, isTrouble }: Note) {
  const className = isTrouble ? 'note trouble' : 'note';
  const summary = (
    <>
      <Icon name={isTrouble ? 'alert' : 'note'} />
      <span className="name clipped">{glimpse(title)}</span>
      <span className="subject clipped">{glimpse(body)}</span>
    </>
  );
  if (!body) return <div className={className}>{summary}</div>;
  return (
    <Disclosure {...{ className, summary }}>
      {() => (
        <pre>
          <Long text={body} />
        </pre>
      )}
    </Disclosure>
  );
}

function Message({ message }: { message: MessageItem }) {
  const { role, source, text, files, documents, unanswered } = message;
  if (role === 'assistant') return <Markdown text={text} />;
  if (!text && files.length === 0 && documents.length === 0) return null;
  const steering = unanswered ? 'Steering, not answered' : 'Steering';
  const label = source === 'user' ? steering : role === 'user' ? undefined : role;
  return <Bubble {...{ text, files, documents, label }} />;
}

interface BubbleProps {
  text: string;
  files?: MessageItem['files'];
  documents?: MessageItem['documents'];
  label?: string | undefined;
}

export function Bubble({ text, files = [], documents = [], label }: BubbleProps) {
  return (
    <div className="bubble" dir="auto">
      {label && <div className="label">{label}</div>}
      <Long text={text} />
      <Files files={files} />
      <Documents documents={documents} />
    </div>
  );
}

/** The files that the model was given as text. */
export function Documents({ documents }: Pick<MessageItem, 'documents'>) {
  return documents.map(({ name, text }, at) => (
    <Disclosure key={at} className="note" summary={<span className="name">{name}</span>}>
      {() => (
        <pre>
          <Long text={text} />
        </pre>
      )}
    </Disclosure>
  ));
}

/** What the model thought and said in one step. */
export function Response({ step }: { step: StepItem }) {
  const { reasoning, thinking, text, files, calls } = step;
  const growing = step.state === 'streaming';
  const summary = (
    <>
      <Icon name="model" />
      <span className="name">{thinking ? 'Thinking…' : 'Reasoning'}</span>
    </>
  );
  return (
    <>
      {reasoning && (
        <Disclosure className="note reasoning" summary={summary} suggested={thinking}>
          {() => <Markdown text={reasoning} growing={growing} />}
        </Disclosure>
      )}
      {text && (
        <div className="answer" aria-busy={growing}>
          <Markdown text={text} growing={growing} />
        </div>
      )}
      <Files files={files} />
      {growing && !text && !reasoning && calls.length === 0 && (
        <div className="note">
          <span className="spinner" /> Waiting for the model
        </div>
      )}
    </>
  );
}
