import type { ReactNode } from 'react';

import { Icon } from './Icon.js';

export function Problem(props: { title?: string; error: { message: string } | undefined }) {
  if (!props.error) return null;
  return (
    <div className="problem" role="alert">
      <Icon name="alert" />
      <div>
        {props.title && <strong>{props.title}</strong>}
        <p>{props.error.message}</p>
      </div>
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}
