import { memo } from 'react';

import { glimpse, isRecord } from '../format.js';
import { compare, Diff, type Line } from '../text/Diff.js';
import { Long, Plain } from '../text/Plain.js';

/** Each argument under its name. With `exact`, none of it is left out, folded or reordered. */
export const Arguments = memo(function Arguments(props: { args: unknown; exact?: boolean }) {
  const { args, exact = false } = props;
  const edit = editIn(args);
  const all = Object.entries(isRecord(args) ? args : { value: args });
  const fields = all.filter(([name]) => !edit || (name !== 'old_text' && name !== 'new_text'));
  if (all.length === 0) return <p className="muted">No arguments.</p>;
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
      {edit && (
        <div>
          <dt>old_text → new_text</dt>
          <dd>
            <Diff lines={edit} exact={exact} />
          </dd>
        </div>
      )}
    </dl>
  );
});

const edits = new WeakMap<object, Line[] | undefined>();

/** The change that a call makes to a file, if it replaces one text with another. */
export function editIn(args: unknown): Line[] | undefined {
  if (!isRecord(args)) return undefined;
  const { old_text: before, new_text: after } = args;
  if (typeof before !== 'string' || typeof after !== 'string') return undefined;
  if (!edits.has(args)) edits.set(args, compare(before, after));
  return edits.get(args);
}

/** What a call is about: its `path` if it is an edit, and otherwise its first text argument. */
export function subjectOf(args: unknown): string {
  const values = isRecord(args) ? [editIn(args) && args.path, ...Object.values(args)] : [];
  return glimpse(values.find((value) => typeof value === 'string') ?? '');
}

/** The only argument, if there is one and it is text. */
export function soleText(args: unknown): string | undefined {
  const [first, ...rest] = isRecord(args) ? Object.values(args) : [];
  return typeof first === 'string' && rest.length === 0 ? first : undefined;
}
