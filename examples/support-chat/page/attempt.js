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
  if (code !== 'quota_exceeded' || !retryAfterMs) return message;
  const time = new Date(Date.now() + retryAfterMs).toLocaleString();
  return `You have reached your limit. You can write again from ${time}.`;
}
