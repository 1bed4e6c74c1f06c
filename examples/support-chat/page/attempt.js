import { useState } from 'react';

/** Gives a function that awaits a command, and what to tell the customer if the last one failed. */
export function useAttempt() {
  const [refusal, setRefusal] = useState();
  const attempt = (command) =>
    command.then(
      () => setRefusal(undefined),
      (error) => setRefusal(explain(error)),
    );
  return [attempt, refusal];
}

/** Errors that are about what the customer sent. The rest are for developers, and can name addresses. */
const SHOWN = ['body_too_large', 'guardrail', 'invalid_request', 'quota_exceeded'];

export function explain(error) {
  if (!error) return undefined;
  const { code, message, retryAfterMs } = error;
  if (!SHOWN.includes(code)) return 'Support is not available right now. Please try again.';
  // For a limit that no window renews, such as that on uploads, the server says one second.
  if (code !== 'quota_exceeded' || !(retryAfterMs > 1000)) return message;
  const time = new Date(Date.now() + retryAfterMs).toLocaleString();
  return `You have reached your limit. You can write again from ${time}.`;
}
