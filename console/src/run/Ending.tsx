import type { Transcript } from '@runstream/sdk';

import { words } from '../format.js';
import { Icon } from '../parts/Icon.js';
import { Problem } from '../parts/notices.js';

const REASONS: Partial<Record<string, string>> = {
  budget: 'The run used up its budget.',
  cancelled: 'The run was stopped.',
  guardrail: 'A guardrail ended the run.',
  length: 'The answer was cut off at the token limit.',
  max_steps: 'The run reached its step limit.',
  refusal: 'The model refused to answer.',
};

/** Why a run ended, unless it simply answered. */
export function Ending({ transcript: { status, error, stopReason } }: { transcript: Transcript }) {
  if (status === 'failed' && error) {
    return <Problem title={`The run failed: ${words(error.code)}`} error={error} />;
  }
  if (!stopReason || stopReason === 'answer') return null;
  return (
    <div className="note">
      <Icon name="stop" /> {REASONS[stopReason] ?? `The run ended: ${words(stopReason)}.`}
    </div>
  );
}
