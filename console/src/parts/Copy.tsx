import { useEffect, useState } from 'react';

import { Icon } from './Icon.js';

export function Copy({ text, label }: { text: string | (() => string); label: string }) {
  const [outcome, setOutcome] = useState<'Copied' | 'Could not copy'>();
  useEffect(() => {
    const timer = setTimeout(() => setOutcome(undefined), 1500);
    return () => clearTimeout(timer);
  }, [outcome]);
  // Browsers offer the clipboard only on HTTPS and localhost.
  if (!isSecureContext) return null;
  const copy = () => {
    navigator.clipboard.writeText(typeof text === 'string' ? text : text()).then(
      () => setOutcome('Copied'),
      () => setOutcome('Could not copy'),
    );
  };
  const name = outcome ?? label;
  return (
    <button
      type="button"
      className="icon-button copy"
      aria-label={name}
      title={name}
      onClick={copy}
    >
      <Icon name={!outcome ? 'copy' : outcome === 'Copied' ? 'check' : 'cross'} />
    </button>
  );
}
