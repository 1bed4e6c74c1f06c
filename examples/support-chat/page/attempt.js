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

function explain({ code, message, retryAfterMs }) {
  // For a limit that no window renews, such as that on uploads, the server says one second.
  if (code !== 'quota_exceeded' || !(retryAfterMs > 1000)) return message;
  const time = new Date(Date.now() + retryAfterMs).toLocaleString();
  return `You have reached your limit. You can write again from ${time}.`;
}
