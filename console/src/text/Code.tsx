import { memo, type ReactNode } from 'react';
import { SugarHigh, tokenize } from 'sugar-high/core';
import { lang, languages } from 'sugar-high/lang';

import { Copy } from '../parts/Copy.js';
import { Plain } from './Plain.js';

interface Props {
  /** What its fence or its file calls the language. */
  language: string;
  /** Gives all of the code, also if only a part is drawn. */
  whole: () => string;
  children: ReactNode;
}

export function CodeBlock({ language, whole, children }: Props) {
  return (
    <div className="code">
      <div className="code-bar">
        <span className="clipped">
          <Plain text={language} />
        </span>
        <Copy text={whole} label="Copy the code" />
      </div>
      <pre tabIndex={0}>{children}</pre>
    </div>
  );
}

const COLOURED = new Set(['keyword', 'string', 'class', 'property', 'entity', 'comment']);

/** Code in the colours of its language, if that is one that is known. */
export const Coloured = memo(function Coloured({
  code,
  language,
}: {
  code: string;
  language: string;
}) {
  const id = lang(language);
  const config = id === 'plaintext' ? undefined : languages.find((it) => it.id === id)?.config;
  const tokens = config ? tokenize(code, config) : [];
  // The text matters more than its colours.
  if (tokens.map(([, text]) => text).join('') !== code) return <Plain text={code} />;
  const runs: { kind: string; text: string }[] = [];
  for (const [type, text] of tokens) {
    const name = SugarHigh.TokenTypes[type] ?? '';
    const kind = COLOURED.has(name) ? name : '';
    const last = runs.at(-1);
    if (last?.kind === kind) last.text += text;
    else runs.push({ kind, text });
  }
  return runs.map(({ kind, text }, index) =>
    kind ? (
      <span key={index} className={`token-${kind}`}>
        <Plain text={text} />
      </span>
    ) : (
      <Plain key={index} text={text} />
    ),
  );
});
