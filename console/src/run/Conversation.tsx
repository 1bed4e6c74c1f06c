import {
  type MessageItem,
  partialOutput,
  type ToolCallItem,
  type Transcript,
  type TranscriptItem,
} from '@runstream/sdk';
import { createContext, memo, type ReactNode, useContext } from 'react';

import { glimpse } from '../format.js';
import { Disclosure } from '../parts/Disclosure.js';
import { Icon } from '../parts/Icon.js';
import { Windowed } from '../parts/Windowed.js';
import { Markdown } from '../text/Markdown.js';
import { Long, Plain } from '../text/Plain.js';
import { soleText } from './Arguments.js';
import { Call } from './Call.js';
import { Remedy } from './Ending.js';
import { Files } from './Files.js';
import { type Note, noteOf } from './notes.js';
import { Response } from './Response.js';

export const ITEMS_A_PAGE = 40;

/** Starts the next turn. Its model sees the steering that this run ended without. */
export const Proceed = createContext<(() => Promise<unknown>) | undefined>(undefined);

/** A later turn follows this run, and has all of its messages in its history. */
export const IsFollowed = createContext(false);

interface Props {
  transcript: Transcript;
  /** How many items at its start are drawn by the caller. */
  skip?: number;
}

export const Conversation = memo(function Conversation({ transcript, skip = 0 }: Props) {
  const value: unknown = transcript.structured ? partialOutput(transcript) : undefined;
  const latest = transcript.items.findLast(({ type }) => type === 'step');
  return (
    <Windowed items={transcript.items.slice(skip)} page={ITEMS_A_PAGE} noun="item">
      {(item) => <Item item={item} value={item === latest ? value : undefined} />}
    </Windowed>
  );
});

export const Item = memo(function Item({ item, value }: { item: TranscriptItem; value?: unknown }) {
  const note = noteOf(item);
  if (note) return <NoteLine {...note} />;
  if (item.type === 'message') return <Message message={item} />;
  if (item.type !== 'step') return null;
  const calls = item.calls.filter((call) => questionOf(call) === undefined);
  return (
    <>
      <Response step={item} value={value} />
      {calls.length > 0 && (
        <div className="calls">
          <Windowed items={calls} page={ITEMS_A_PAGE} noun="call">
            {(call) => <Call key={call.callId} call={call} />}
          </Windowed>
        </div>
      )}
      {item.calls.map((call) => (
        <Question key={call.callId} call={call} />
      ))}
    </>
  );
});

function questionOf({ request }: ToolCallItem): string | undefined {
  return request?.reason === 'question' ? soleText(request.args) : undefined;
}

/** A question that no longer waits, with its reply. */
function Question({ call }: { call: ToolCallItem }) {
  const question = questionOf(call);
  if (question === undefined || call.state === 'waiting') return null;
  return (
    <>
      <div className="question">
        <Markdown text={question} />
      </div>
      {call.state === 'completed' && <Bubble text={call.output} />}
      {(call.state === 'denied' || call.state === 'failed') && (
        <NoteLine title="Not answered" body={call.output} isTrouble={false} />
      )}
    </>
  );
}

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
  const proceed = useContext(Proceed);
  const isFollowed = useContext(IsFollowed);
  if (role === 'assistant') return <Markdown text={text} />;
  if (!text && files.length === 0 && documents.length === 0) return null;
  const fate = isFollowed ? 'carried over to the next turn' : 'not answered in this run';
  const steering = unanswered ? `Steering, ${fate}` : 'Steering';
  const label = source === 'user' ? steering : role === 'user' ? undefined : role;
  return (
    <Bubble {...{ text, files, documents, label }}>
      {unanswered && proceed && (
        <>
          <small className="muted">
            The model will see this with your next message. To leave it out, regenerate this turn or
            edit its first message.
          </small>
          <Remedy label="Send it now" act={proceed} />
        </>
      )}
    </Bubble>
  );
}

interface BubbleProps {
  text: string;
  files?: MessageItem['files'];
  documents?: MessageItem['documents'];
  label?: string | undefined;
  /** What goes under it. */
  children?: ReactNode;
}

export function Bubble({ text, files = [], documents = [], label, children }: BubbleProps) {
  return (
    <div className="said">
      <Files files={files} />
      {(text || documents.length > 0) && (
        <div className="bubble" dir="auto">
          {label && <div className="label">{label}</div>}
          <Long text={text} />
          <Documents documents={documents} />
        </div>
      )}
      {children}
    </div>
  );
}

/** The files that the model was given as text. */
export function Documents({ documents }: Pick<MessageItem, 'documents'>) {
  return documents.map(({ name, text }, at) => (
    <Disclosure
      key={at}
      className="note"
      summary={
        <>
          <Icon name="file" />
          <span className="name">
            <Plain text={name} />
          </span>
        </>
      }
    >
      {() => (
        <pre>
          <Long text={text} />
        </pre>
      )}
    </Disclosure>
  ));
}
