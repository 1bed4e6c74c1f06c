import { diffArrays, diffWordsWithSpace } from 'diff';
import { memo } from 'react';

import { Plain } from './Plain.js';

/** Texts with more lines, or more characters, are not compared. */
const MOST_LINES = 2000;
const MOST_CHARACTERS = 200_000;
/** Past this many changed lines, all of the old text counts as removed. */
const MOST_EDITS = 400;
/** Words are compared only in lines of up to this length. */
const LONGEST_LINE = 300;

export interface Line {
  sign: ' ' | '-' | '+';
  /** Its text, with the words that changed at the odd places. */
  words: string[];
}

/** Every line of both texts, or nothing if they are too long. */
export function compare(before: string, after: string): Line[] | undefined {
  if (before.length + after.length > MOST_CHARACTERS) return undefined;
  const [old, now] = [before, after].map((text) => (text ? text.split('\n') : [])) as [
    string[],
    string[],
  ];
  if (old.length + now.length > MOST_LINES) return undefined;
  const changes = diffArrays(old, now, { maxEditLength: MOST_EDITS }) ?? [
    { value: old, added: false, removed: true },
    { value: now, added: true, removed: false },
  ];
  return changes.flatMap(({ value, added, removed }, index) => {
    const other = changes[index + (removed ? 1 : -1)];
    const isPaired =
      (removed ? other?.added : added && other?.removed) && other?.value.length === value.length;
    const sign = added ? '+' : removed ? '-' : ' ';
    return value.map((text, at): Line => ({
      sign,
      words: isPaired ? wordsOf(text, other.value[at] ?? '') : [text],
    }));
  });
}

function wordsOf(line: string, other: string): string[] {
  if (Math.max(line.length, other.length) > LONGEST_LINE) return [line];
  const changes = diffWordsWithSpace(line, other, { maxEditLength: 12 });
  const words = (changes ?? [])
    .filter(({ added }) => !added)
    .flatMap(({ value, removed }) => (removed ? ['', value] : [value, '']));
  return words.join('') === line ? words : [line];
}

const TAGS = { ' ': 'div', '-': 'del', '+': 'ins' } as const;

/** With `exact`, every character that would not show has a mark. */
export const Diff = memo(function Diff({
  lines,
  exact = false,
}: {
  lines: Line[];
  exact?: boolean;
}) {
  return (
    <pre className={exact ? 'diff exact' : 'diff'} tabIndex={exact ? undefined : 0}>
      {lines.map(({ sign, words }, index) => {
        const Tag = TAGS[sign];
        return (
          <Tag key={index}>
            {words.map((text, at) => {
              const plain = <Plain key={at} text={text} exact={exact} />;
              return at % 2 && text ? <b key={at}>{plain}</b> : plain;
            })}
          </Tag>
        );
      })}
    </pre>
  );
});
