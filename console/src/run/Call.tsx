import type { Attachment, ToolCallItem } from '@runstream/sdk';
import { memo } from 'react';

import { duration, words } from '../format.js';
import { Disclosure } from '../parts/Disclosure.js';
import { Icon } from '../parts/Icon.js';
import { Long, Plain } from '../text/Plain.js';
import { Arguments, subjectOf } from './Arguments.js';
import { Conversation } from './Conversation.js';

/** One call in a conversation. It is open while it has live output to show. */
export const Call = memo(function Call({ call }: { call: ToolCallItem }) {
  const { state, delegation } = call;
  const summary = (
    <>
      <CallName call={call} />
      <span className="figure">
        {state === 'completed' ? duration(call.durationMs ?? 0) : stateOf(call)}
      </span>
      {state === 'completed' && <Icon name="check" />}
      {(state === 'running' || state === 'writing') && <span className="spinner" />}
    </>
  );
  const isLive = state === 'running' && (delegation !== undefined || call.output !== '');
  return (
    <Disclosure className={`call ${state}`} summary={summary} suggested={isLive}>
      {() =>
        delegation ? (
          <>
            <Conversation transcript={delegation.transcript} />
            {state === 'failed' && <Output call={call} />}
          </>
        ) : (
          <CallDetails call={call} />
        )
      }
    </Disclosure>
  );
});

export function CallName({ call }: { call: ToolCallItem }) {
  return (
    <>
      <Icon name={call.delegation ? 'agent' : 'tool'} />
      <span className="name">
        <Plain text={call.toolName} />
      </span>
      <span className="subject clipped">
        <Plain text={subjectOf(call.args)} />
      </span>
    </>
  );
}

export function stateOf({ state, failure }: ToolCallItem): string {
  if (state === 'waiting') return 'needs input';
  return failure && failure !== 'error' ? words(failure) : state;
}

export function CallDetails({ call }: { call: ToolCallItem }) {
  const { args, argsText, state, request, decision } = call;
  const wasEdited = request && JSON.stringify(request.args) !== JSON.stringify(args);
  return (
    <>
      {argsText === undefined ? (
        <Arguments args={args} />
      ) : (
        <pre>
          <Long text={argsText} growing={state === 'writing'} />
        </pre>
      )}
      {decision === 'approve' && (
        <p className="muted">{wasEdited ? 'Approved with these edited arguments.' : 'Approved.'}</p>
      )}
      <Output call={call} />
      <Files files={call.files} />
    </>
  );
}

function Output({ call: { output, state, metadata } }: { call: ToolCallItem }) {
  const text = output || (metadata === undefined ? '' : JSON.stringify(metadata));
  if (!text) return null;
  const isLive = state === 'running';
  return (
    <div>
      <div className="label">
        {state === 'failed' ? 'Error' : state === 'denied' ? 'Reason' : 'Output'}
      </div>
      <div className={isLive ? 'output live' : 'output'}>
        <pre>
          <Long key={state} text={text} growing={isLive} />
        </pre>
      </div>
    </div>
  );
}

/** Formats that can neither run nor load anything. */
const PICTURE = /^image\/(png|jpeg|gif|webp)$/;

export function Files({ files }: { files: readonly Attachment[] }) {
  if (files.length === 0) return null;
  return (
    <div className="files">
      {files.map(({ media_type: type, data, name }, index) =>
        PICTURE.test(type) ? (
          <img key={index} src={`data:${type};base64,${data}`} alt={name ?? 'Attached image'} />
        ) : (
          <span key={index} className="tag">
            <Plain text={name ?? type} />
          </span>
        ),
      )}
    </div>
  );
}
