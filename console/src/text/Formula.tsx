// TeX as MathML, which browsers lay out by themselves.

import { createElement, memo, type ReactNode } from 'react';
import temml, { type Options } from 'temml';

/** A node of Temml's tree: text, an element, or only a list of others. */
interface MathNode {
  text?: string;
  type?: string;
  attributes?: Record<string, string>;
  classes?: string[];
  style?: Record<string, string>;
  children?: MathNode[];
}

const TAGS = new Set(
  'math menclose mfrac mi mmultiscripts mn mo mover mpadded mphantom mprescripts mroot mrow ms mspace msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder munderover none'.split(
    ' ',
  ),
);

/** Those that only lay out. There is none that links, loads or names an element. */
const LAYOUT =
  /^(accent(under)?|column\w+|depth|display(style)?|fence|form|height|largeop|linebreak|linethickness|[lr]space|math(background|color|size|variant)|m(ax|in)size|movablelimits|notation|row\w+|scriptlevel|separator|stretchy|symmetric|voffset|width)$/;

/** A formula that cannot be read shows as it was written. */
export const Formula = memo(function Formula({ tex, display }: { tex: string; display: boolean }) {
  const options: Options = {
    displayMode: display,
    throwOnError: true,
    maxSize: [20, 200],
    maxExpand: 200,
  };
  let math;
  try {
    math = element(temml.__renderToMathMLTree(tex, options) as MathNode);
  } catch {
    math = <code>{tex}</code>;
  }
  return display ? <span className="formula">{math}</span> : math;
});

function element({
  text,
  type,
  attributes = {},
  classes,
  style,
  children = [],
}: MathNode): ReactNode {
  if (text !== undefined) return text;
  const inner = children.map(element);
  if (!type && !classes?.length) return inner;
  const layout = Object.entries(attributes).filter(([name]) => LAYOUT.test(name));
  const props = {
    ...Object.fromEntries(layout),
    className: classes?.join(' ') || undefined,
    style,
  };
  return createElement(type && TAGS.has(type) ? type : 'mrow', props, inner);
}
