import { type SyntheticEvent, useRef, useState } from 'react';

/** Runs one request at a time for a control, and keeps its failure to show. */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; error?: Error }>({ busy: false });
  const isRunning = useRef(false);
  const run = (work: () => Promise<unknown>) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ busy: true });
    void work()
      .then(() => setState({ busy: false }))
      .catch((error: unknown) => setState({ busy: false, error: error as Error }))
      .finally(() => (isRunning.current = false));
  };
  const submit = (work: () => Promise<unknown>) => (event: SyntheticEvent) => {
    event.preventDefault();
    run(work);
  };
  const forget = () => setState((old) => (old.error ? { busy: false } : old));
  return { ...state, run, submit, forget };
}
