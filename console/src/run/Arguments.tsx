import { memo } from 'react';

import { glimpse, isRecord } from '../format.js';
import { Long, Plain } from '../text/Plain.js';

/** Each argument under its name. With `exact`, none of it is left out, folded or reordered. */
export const Arguments = memo(function Arguments(props: { args: unknown; exact?: boolean }) {
  const { args, exact = false } = props;
  const fields = Object.entries(isRecord(args) ? args : { value: args });
  if (fields.length === 0) return <p className="muted">No arguments.</p>;
  return (
    <dl className={exact ? 'arguments exact' : 'arguments'}>
      {fields.map(([name, value]) => {
        const isText = typeof value === 'string' && value !== '';
        const text = isText ? value : JSON.stringify(value, null, 2);
        return (
          <div key={name}>
            <dt>
              <Plain text={name} exact={exact} />
              {exact && !isText && <span className="tag">JSON</span>}
            </dt>
            <dd>
              <pre>{exact ? <Plain text={text} exact /> : <Long text={text} />}</pre>
            </dd>
          </div>
        );
      })}
    </dl>
  );
});

/** What a call is about: its first text argument. */
export function subjectOf(args: unknown): string {
  const values = isRecord(args) ? Object.values(args) : [];
  return glimpse(values.find((value) => typeof value === 'string') ?? '');
}
