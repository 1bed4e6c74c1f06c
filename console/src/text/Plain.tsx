// Text as it is, with a visible mark for each character that would not show.

import { memo, useMemo } from 'react';

import { Windowed } from '../parts/Windowed.js';

/** Everything but the space and the line feed that is blank, invisible or a control. */
const UNSEEN =
  /((?:(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}])+)/gu;

/** The same, but for what ordinary text has: tabs, CRLF, other spaces, joiners and emoji styles. */
const DECEPTIVE = /((?:(?![\t\n\u200c\u200d]|\r\n)[\p{Cc}\p{Cf}])+)/gu;

interface Props {
  text: string;
  /** Marks every such character, as for something that is about to run. */
  exact?: boolean;
}

export function Plain({ text, exact }: Props) {
  return (
    <>
      {text.split(exact ? UNSEEN : DECEPTIVE).map((part, index) =>
        index % 2 === 0 ? (
          part
        ) : (
          <mark key={index} className="unseen" title="Characters that would not show">
            {Array.from(part, nameOf).join(' ')}
          </mark>
        ),
      )}
    </>
  );
}

function nameOf(character: string): string {
  if (character === '\t') return 'TAB';
  return `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, '0')}`;
}

/** JSON to edit, with whatever would not show written as an escape. */
export function editableJson(value: unknown): string {
  const escape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value, null, 2).replace(UNSEEN, (run) =>
    run.split('').map(escape).join(''),
  );
}

const SLICE = 8000;
const SLICES_A_PAGE = 4;

/** Text of any length. One that is `growing` shows its end. */
export const Long = memo(function Long({ text, growing }: { text: string; growing?: boolean }) {
  const starts = useMemo(
    () => Array.from({ length: Math.ceil(text.length / SLICE) }, (_, index) => index * SLICE),
    [text.length],
  );
  // A cut is never inside a character or a CRLF.
  const cut = (at: number) => at + Number(/[\udc00-\udfff\n]/.test(text.charAt(at)) && at > 0);
  return (
    <Windowed items={starts} page={SLICES_A_PAGE} noun="part" fromStart={!growing}>
      {(start) => <Slice text={text.slice(cut(start), cut(start + SLICE))} />}
    </Windowed>
  );
});

const Slice = memo(Plain);
