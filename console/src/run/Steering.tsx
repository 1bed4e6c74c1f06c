import type { Transcript } from '@runstream/sdk';

import { hasEnded } from '../format.js';
import { Bubble } from './Conversation.js';

/** A message that the server has stored for a run, sent when the run's log had reached `after`. */
export interface Steered {
  executionId: string;
  after: number;
  text: string;
}

/** Shows what this page has sent until the run takes it up, which is at its next step. */
export function Steering({ sent, transcript }: { sent: Steered[]; transcript: Transcript }) {
  const ours = sent.filter(({ executionId }) => executionId === transcript.executionId);
  if (ours.length === 0 || hasEnded(transcript.status)) return null;
  const taken = transcript.items.findLast((it) => it.type === 'message' && it.source === 'user');
  return (
    <>
      {ours
        .filter(({ after }) => after >= Number(taken?.id ?? 0))
        .map(({ text }, index) => (
          <Bubble key={index} text={text} label="Steering, at the next step" />
        ))}
    </>
  );
}
