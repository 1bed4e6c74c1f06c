import type { Transcript } from '@runstream/sdk';

import { words } from '../format.js';
import { useAction } from '../parts/action.js';
import { focusMessageBox } from '../parts/focus.js';
import { Icon } from '../parts/Icon.js';
import { Problem } from '../parts/notices.js';

const REASONS: Partial<Record<string, string>> = {
  cancelled: 'The run was stopped.',
  length: 'The answer was cut off at the token limit.',
  max_steps: 'The run reached its step limit before it had finished.',
  refusal: 'The model refused to answer.',
};

const FAILURES: Partial<Record<string, string>> = {
  auth: 'The provider did not accept the key',
  budget: 'The run used up its budget',
  connection: 'The model could not be reached',
  context_too_long: 'The conversation is too long for the model',
  empty_input: 'The message was empty',
  empty_response: 'The model gave an empty answer',
  guardrail: 'A guardrail ended the run',
  hook_failed: 'A hook failed',
  interrupted: 'The connection to the agent was lost',
  invalid_output: 'The answer does not fit its schema',
  invalid_request: 'The provider refused the request',
  invalid_response: 'The model’s response could not be read',
  missing_secret: 'The user lacks a secret that the run needs',
  missing_value: 'The instructions need a value that was not given',
  quota: 'The provider’s account has run out',
  quota_exceeded: 'The user’s quota is used up',
  rate_limited: 'The provider is limiting requests',
  response_too_large: 'The model’s response was too large',
  server: 'The provider had an error',
  timeout: 'The model took too long',
  truncated: 'The model’s response broke off',
};

interface Props {
  transcript: Transcript;
  /** Starts the same run again. */
  retry?: (() => Promise<unknown>) | undefined;
  /** Has the agent go on from where a limit stopped it. */
  proceed?: (() => Promise<unknown>) | undefined;
}

/** Why a run ended, unless it simply answered, and what can be done about it. */
export function Ending({ transcript, retry, proceed }: Props) {
  const { status, error, stopReason } = transcript;
  if (status === 'failed' && error) {
    return (
      <div className="ending">
        <Problem title={FAILURES[error.code] ?? 'The run failed'} error={error} />
        {retry && <Remedy label="Try again" act={retry} />}
      </div>
    );
  }
  const isEmpty = status === 'completed' && stopReason === 'answer' && saidNothing(transcript);
  if (!stopReason || (stopReason === 'answer' && !isEmpty)) return null;
  const isCutShort = stopReason === 'length' || stopReason === 'max_steps';
  const reason = REASONS[stopReason] ?? `The run ended: ${words(stopReason)}.`;
  return (
    <div className="ending">
      <div className={isCutShort ? 'note trouble' : 'note'}>
        <Icon name={isCutShort ? 'alert' : 'note'} />
        {isEmpty ? 'The run ended without an answer.' : reason}
      </div>
      {isEmpty && retry && <Remedy label="Try again" act={retry} />}
      {isCutShort && proceed && <Remedy label="Continue" act={proceed} />}
    </div>
  );
}

function saidNothing({ output, items }: Transcript): boolean {
  const last = items.findLast((item) => item.type === 'step');
  return !output.trim() && !last?.files.length && !items.some(({ type }) => type === 'data');
}

/** One click that sends something on the user's behalf. */
export function Remedy({ label, act }: { label: string; act: () => Promise<unknown> }) {
  const action = useAction();
  const click = () => {
    action.run(act);
    focusMessageBox();
  };
  return (
    <>
      <button className="button" aria-disabled={action.busy} onClick={click}>
        {label}
      </button>
      <Problem title="Not sent" error={action.error} />
    </>
  );
}
