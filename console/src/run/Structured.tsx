// An answer that must be JSON, drawn as its fields while they are written.

import { memo } from 'react';

import { isRecord } from '../format.js';
import { Copy } from '../parts/Copy.js';
import { Windowed } from '../parts/Windowed.js';
import { Long, Plain } from '../text/Plain.js';

const ENTRIES_A_PAGE = 40;
/** Values that are nested more deeply show as JSON. */
const DEEPEST = 6;

export function Structured({
  value,
  text,
  growing,
}: {
  value: unknown;
  text: string;
  growing: boolean;
}) {
  return (
    <div className="code structured">
      <div className="code-bar">
        Structured output
        {growing ? <span className="spinner" /> : <Copy text={text} label="Copy the JSON" />}
      </div>
      <Value value={value} depth={0} />
    </div>
  );
}

const Value = memo(function Value({ value, depth }: { value: unknown; depth: number }) {
  if (typeof value === 'string' && value) {
    return (
      <div className="value" dir="auto">
        <Long text={value} />
      </div>
    );
  }
  const isList = Array.isArray(value);
  const entries: [string, unknown][] = isList || isRecord(value) ? Object.entries(value) : [];
  if (entries.length === 0 || depth >= DEEPEST) {
    return (
      <div className="value literal">
        <Long text={JSON.stringify(value)} />
      </div>
    );
  }
  return (
    <div className={isList ? 'fields list' : 'fields'}>
      <Windowed items={entries} page={ENTRIES_A_PAGE} noun={isList ? 'item' : 'field'} fromStart>
        {([name, inner], index) => (
          <div className="member">
            <div className="label">{isList ? index + 1 : <Plain text={name} />}</div>
            <Value value={inner} depth={depth + 1} />
          </div>
        )}
      </Windowed>
    </div>
  );
});
