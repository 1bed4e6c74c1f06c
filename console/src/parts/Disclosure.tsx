import { type ReactNode, useState } from 'react';

import { Icon } from './Icon.js';

interface Props {
  className: string;
  summary: ReactNode;
  /** Whether it is open, until the user chooses. */
  suggested?: boolean;
  /** Called only while it is open. */
  children: () => ReactNode;
}

export function Disclosure({ className, summary, suggested = false, children }: Props) {
  const [chosen, setChosen] = useState<boolean>();
  const isOpen = chosen ?? suggested;
  return (
    <div className={`disclosure ${className}`}>
      <button
        type="button"
        className="summary"
        aria-expanded={isOpen}
        onClick={() => setChosen(!isOpen)}
      >
        {summary}
        <Icon name="chevron" />
      </button>
      {isOpen && <div className="details">{children()}</div>}
    </div>
  );
}
