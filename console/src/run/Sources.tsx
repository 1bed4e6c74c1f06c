// What an answer cites, and the tools that the model's provider ran for it.

import { type CitedSource, distinctSources, type ProviderCallItem } from '@runstream/sdk';
import { memo } from 'react';

import { counted, glimpse } from '../format.js';
import { Disclosure } from '../parts/Disclosure.js';
import { Icon, type IconName } from '../parts/Icon.js';
import { Windowed } from '../parts/Windowed.js';
import { link } from '../text/elements.js';
import type { Mark } from '../text/marks.js';
import { Long, Plain } from '../text/Plain.js';
import { Arguments, subjectOf } from './Arguments.js';

const SOURCES_A_PAGE = 12;

/** A numbered mark for each citation that ends in this range of the text, counted from its start. */
export function marksOf(cited: readonly CitedSource[], from: number, to: number): Mark[] {
  return cited.flatMap((source, index) =>
    source.citations.flatMap(({ end, quote }) => {
      if (end === undefined || end <= from || end > to) return [];
      const title = [nameOf(source), hostOf(source), quote && `“${glimpse(quote)}”`];
      return {
        at: end - from,
        label: String(index + 1),
        url: source.url,
        title: title.filter(Boolean).join('\n'),
      };
    }),
  );
}

function hostOf({ url }: CitedSource): string | undefined {
  return url && URL.canParse(url) ? new URL(url).host.replace(/^www\./, '') : undefined;
}

function nameOf({ title, url, citations }: CitedSource): string {
  return glimpse(title ?? url ?? citations[0]?.quote ?? 'A document');
}

/** A title can say anything, so the host stands beside it. */
export function Sources({
  sources,
  isNumbered = true,
}: {
  sources: readonly CitedSource[];
  isNumbered?: boolean;
}) {
  if (sources.length === 0) return null;
  return (
    <div className="sources" role="group" aria-label={isNumbered ? 'Sources' : 'Results'}>
      <Windowed items={sources} page={SOURCES_A_PAGE} noun="source" fromStart>
        {(source, index) => (
          <div className="source">
            {link(
              source.url ?? '',
              <span>
                {isNumbered && <span className="citation">{index + 1}</span>}
                <span className="clipped">
                  <Plain text={nameOf(source)} />
                </span>
                <small className="clipped">{hostOf(source)}</small>
              </span>,
            )}
          </div>
        )}
      </Windowed>
    </div>
  );
}

const TOOLS: Partial<Record<string, [icon: IconName, running: string, done: string]>> = {
  web_search: ['globe', 'Searching the web', 'Searched the web'],
  web_fetch: ['globe', 'Reading a page', 'Read a page'],
  code_execution: ['tool', 'Running code', 'Ran code'],
  image_generation: ['model', 'Making an image', 'Made an image'],
};

/** `isLive` while its step is being written. After that, one that is `running` has no result here. */
export const ProviderCall = memo(function ProviderCall({
  call,
  isLive,
}: {
  call: ProviderCallItem;
  isLive: boolean;
}) {
  const { toolName, state, args, output } = call;
  const [icon, running, done] = (Object.hasOwn(TOOLS, toolName) ? TOOLS[toolName] : undefined) ?? [
    'tool',
    toolName,
    toolName,
  ];
  const found = distinctSources(call.sources);
  const summary = (
    <>
      {isLive && state === 'running' ? <span className="spinner" /> : <Icon name={icon} />}
      <span className="name">
        <Plain text={state === 'completed' ? done : running} />
        {state === 'failed' && ' failed'}
      </span>
      <span className="subject clipped">
        <Plain text={subjectOf(args)} />
      </span>
      {found.length > 0 && <span className="figure">{counted(found.length, 'result')}</span>}
    </>
  );
  return (
    <Disclosure
      className={state === 'failed' ? 'note provider trouble' : 'note provider'}
      summary={summary}
    >
      {() => (
        <>
          <p>The model’s provider ran this.</p>
          {args !== undefined && <Arguments args={args} />}
          {output && (
            <pre className="output">
              <Long text={output} />
            </pre>
          )}
          <Sources sources={found} isNumbered={false} />
        </>
      )}
    </Disclosure>
  );
});
