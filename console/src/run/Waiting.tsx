import type { WaitingMessage } from '@runstream/sdk';

import { useAction } from '../parts/action.js';
import { focusMessageBox } from '../parts/focus.js';
import { IconButton } from '../parts/Icon.js';
import { Problem } from '../parts/notices.js';
import { Plain } from '../text/Plain.js';

interface Props {
  messages: readonly WaitingMessage[];
  withdraw?: (message: WaitingMessage) => Promise<unknown>;
  /** Whether this run's turn is among those on the page. */
  isShown?: (runId: string) => boolean;
}

export function isSteering({ steering_id }: WaitingMessage): boolean {
  return typeof steering_id === 'number';
}

/** Messages that the server has stored and no run has taken up yet, whoever sent them. */
export function Waiting({ messages, ...rest }: Props) {
  if (messages.length === 0) return null;
  return (
    <ul className="tray" aria-label="Waiting messages">
      {messages.map((message) => (
        <One key={`${message.run_id} ${message.steering_id ?? ''}`} message={message} {...rest} />
      ))}
    </ul>
  );
}

function One({
  message,
  withdraw,
  isShown,
}: Omit<Props, 'messages'> & { message: WaitingMessage }) {
  const action = useAction();
  const kind = isSteering(message) ? 'Steering, at the next step' : 'Queued';
  const takeBack = () => {
    action.run(async () => withdraw?.(message));
    focusMessageBox();
  };
  return (
    <li>
      <span className="tag">
        {isShown?.(message.run_id) === false ? `${kind}, on another branch` : kind}
      </span>
      <span className="text" dir="auto" title={message.text}>
        <Plain text={message.text} />
      </span>
      {withdraw && (
        <IconButton icon="cross" label="Withdraw" isOff={action.busy} onClick={takeBack} />
      )}
      <Problem title="Not withdrawn" error={action.error} />
    </li>
  );
}
