import type { ErrorInfo, ExecutionStatus } from '@runstream/sdk';

export const STATUSES: Record<ExecutionStatus, string> = {
  queued: 'Queued',
  running: 'Running',
  paused: 'Needs input',
  completed: 'Completed',
  failed: 'Failed',
  cancelled: 'Stopped',
};

/** The reasons for which a run completes with no whole answer. */
const SHORTFALLS: Partial<Record<string, string>> = {
  length: 'Token limit',
  max_steps: 'Step limit',
  refusal: 'Refused',
};

interface Props {
  status: ExecutionStatus;
  stopReason?: string | null | undefined;
  /** The calls that wait for a person. They can do so while others run. */
  pending?: readonly unknown[];
  error?: ErrorInfo | null | undefined;
}

export function Status({ status, stopReason, pending, error }: Props) {
  const shown = status === 'running' && pending?.length ? 'paused' : status;
  const shortfall = status === 'completed' ? SHORTFALLS[stopReason ?? ''] : undefined;
  const tone = shortfall ? 'trouble' : shown;
  return (
    <span className={`status ${tone}`} title={error?.message}>
      <span className={`dot ${tone}`} />
      {shortfall ?? STATUSES[shown]}
    </span>
  );
}
