import type { WaitingMessage } from '@runstream/sdk';

import { useAction } from '../parts/action.js';
import { Problem } from '../parts/notices.js';
import { Bubble } from './Conversation.js';

interface Props {
  messages: readonly WaitingMessage[];
  withdraw: (message: WaitingMessage) => Promise<unknown>;
  /** Their turns are not among those on the page. */
  isElsewhere?: boolean;
}

/** Messages that the server has stored and no run has taken up yet, whoever sent them. */
export function Waiting({ messages, ...rest }: Props) {
  return (
    <>
      {messages.map((message) => (
        <One key={`${message.run_id} ${message.steering_id ?? ''}`} message={message} {...rest} />
      ))}
    </>
  );
}

function One(props: Omit<Props, 'messages'> & { message: WaitingMessage }) {
  const { message, withdraw, isElsewhere } = props;
  const action = useAction();
  const kind = typeof message.steering_id === 'number' ? 'Steering, at the next step' : 'Queued';
  return (
    <div className="withdrawable">
      <Bubble text={message.text} label={isElsewhere ? `${kind}, for a turn not shown` : kind} />
      <button
        className="button quiet"
        aria-disabled={action.busy}
        onClick={() => action.run(() => withdraw(message))}
      >
        Withdraw
      </button>
      <Problem title="Not withdrawn" error={action.error} />
    </div>
  );
}
