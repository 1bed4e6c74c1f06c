import type { ToolCallItem } from '@runstream/sdk';
import { memo } from 'react';

import { duration, words } from '../format.js';
import { Disclosure } from '../parts/Disclosure.js';
import { Icon } from '../parts/Icon.js';
import { compare, Diff } from '../text/Diff.js';
import { Long, Plain } from '../text/Plain.js';
import { Arguments, editIn, subjectOf } from './Arguments.js';
import { Conversation } from './Conversation.js';
import { Files } from './Files.js';

/** One call in a conversation. It is open while it has live output, or an edit or a picture to show. */
export const Call = memo(function Call({ call }: { call: ToolCallItem }) {
  const { state, delegation } = call;
  const tone = toneOf(call);
  const edit = tone === 'completed' ? editIn(call.args) : undefined;
  const count = (sign: string) => edit?.filter((line) => line.sign === sign).length;
  const summary = (
    <>
      <CallName call={call} />
      {edit && (
        <span className="changes">
          <span>+{count('+')}</span> <span>−{count('-')}</span>
        </span>
      )}
      <span className="figure">
        {tone === 'completed' ? duration(call.durationMs ?? 0) : stateOf(call)}
      </span>
      {tone === 'completed' && <Icon name="check" />}
      {tone === 'failed' && <Icon name="cross" />}
      {(state === 'running' || state === 'writing') && <span className="spinner" />}
    </>
  );
  const isLive = state === 'running' && (delegation !== undefined || call.output !== '');
  const isOpen = isLive || edit !== undefined || call.files.length > 0;
  return (
    <Disclosure className={`call ${tone}`} summary={summary} suggested={isOpen}>
      {() =>
        delegation ? (
          <>
            <Conversation transcript={delegation.transcript} />
            {state === 'failed' && <Output call={call} />}
          </>
        ) : edit && !wasEdited(call) ? (
          <Diff lines={edit} />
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
      <Icon name={call.delegation ? 'agent' : editIn(call.args) ? 'edit' : 'tool'} />
      <span className="name">
        <Plain text={call.toolName} />
      </span>
      <span className="subject clipped">
        <Plain text={subjectOf(call.args)} />
      </span>
    </>
  );
}

/** A command that fails still completes its call, and says so only in its last line. */
function exitOf({ toolName, state, output }: ToolCallItem): string | undefined {
  if (toolName !== 'bash' || state !== 'completed') return undefined;
  return /(?:^|\n)\[(exit status [1-9]\d*|killed by signal \d+)\]$/.exec(output.slice(-40))?.[1];
}

/** The state to colour a call by. */
export function toneOf(call: ToolCallItem): ToolCallItem['state'] {
  return exitOf(call) ? 'failed' : call.state;
}

export function stateOf(call: ToolCallItem): string {
  const { state, failure } = call;
  if (state === 'waiting') return 'needs input';
  return exitOf(call) ?? (failure && failure !== 'error' ? words(failure) : state);
}

function wasEdited({ request, args }: ToolCallItem): boolean {
  return request !== undefined && JSON.stringify(request.args) !== JSON.stringify(args);
}

export function CallDetails({ call }: { call: ToolCallItem }) {
  const { args, argsText, state, request, decision } = call;
  const isEdited = decision === 'approve' && wasEdited(call);
  const json = (value: unknown) => JSON.stringify(value, null, 2);
  const changes = isEdited ? compare(json(request?.args), json(args)) : undefined;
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
        <p className="muted">{isEdited ? 'Approved with edited arguments.' : 'Approved.'}</p>
      )}
      {changes && <Diff lines={changes} />}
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

export { Files };
