import type { Connection } from '@runstream/sdk';
import { type ReactNode, useEffect } from 'react';

import { Icon } from '../parts/Icon.js';
import { useServer } from './server.js';

interface Props {
  title: string;
  /** Shown beside the title. */
  badge?: ReactNode;
  actions?: ReactNode;
  /** That of the session or the run on the page, while it is being followed. */
  connection?: Connection | undefined;
  /** Marks the browser's tab, for someone who is in another. */
  needsInput?: boolean;
  children: ReactNode;
}

export function Page({ title, badge, actions, connection, needsInput, children }: Props) {
  const { outage, openMenu } = useServer();
  useEffect(() => {
    document.title = `${needsInput ? '● ' : ''}${title} · Runstream`;
  }, [title, needsInput]);
  const [tone, label, detail] = describe(connection, outage);
  return (
    <>
      <header className="page-header">
        <button className="icon-button narrow" aria-label="Open the menu" onClick={openMenu}>
          <Icon name="menu" />
        </button>
        <h1 className="clipped">{title}</h1>
        {badge}
        <span className="connection" role="status" aria-label="Connection" title={detail}>
          <span className={`dot ${tone}`} />
          <span className={tone === 'completed' ? 'usual' : undefined}>{label}</span>
        </span>
        {actions}
      </header>
      {children}
    </>
  );
}

function describe(connection: Connection | undefined, outage: Error | undefined) {
  if (connection?.connected === false) return ['failed', 'Reconnecting…', connection.error.message];
  if (connection?.transport === 'poll') {
    return ['paused', 'Polling', 'No stream could be opened, so events come every few seconds.'];
  }
  if (connection) return ['completed', 'Live', 'Events show as they happen.'];
  return outage ? ['failed', 'Reconnecting…', outage.message] : ['completed', 'Connected'];
}
