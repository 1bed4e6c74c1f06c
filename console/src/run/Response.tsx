import { distinctSources, type StepItem } from '@runstream/sdk';
import { Fragment } from 'react';

import { Disclosure } from '../parts/Disclosure.js';
import { Icon } from '../parts/Icon.js';
import { Markdown } from '../text/Markdown.js';
import { Files } from './Files.js';
import { marksOf, ProviderCall, Sources } from './Sources.js';
import { Structured } from './Structured.js';

/** What the model thought and said in one step. `value` is its text as structured output. */
export function Response({ step, value }: { step: StepItem; value?: unknown }) {
  const { reasoning, thinking, text, files, calls, providerCalls } = step;
  const growing = step.state === 'streaming';
  const cited = distinctSources(step.sources);
  const summary = (
    <>
      <Icon name="model" />
      <span className="name">{thinking ? 'Thinking…' : 'Reasoning'}</span>
    </>
  );
  /** The text between the provider's call of this number and the one before it. */
  const said = (index: number) => {
    const [from, to] = [providerCalls[index - 1]?.at ?? 0, providerCalls[index]?.at ?? text.length];
    const isGrowing = growing && index === providerCalls.length;
    if (value !== undefined || from >= to) return null;
    return (
      <div className="answer" aria-busy={isGrowing}>
        <Markdown
          text={text.slice(from, to)}
          growing={isGrowing}
          marks={cited.length > 0 ? marksOf(cited, from, to) : undefined}
        />
      </div>
    );
  };
  const isSilent = !text && !reasoning && calls.length + providerCalls.length + files.length === 0;
  return (
    <>
      {reasoning && (
        <Disclosure className="note reasoning" summary={summary} suggested={thinking}>
          {() => <Markdown text={reasoning} growing={growing} />}
        </Disclosure>
      )}
      {[...providerCalls, undefined].map((call, index) => (
        <Fragment key={index}>
          {said(index)}
          {call && <ProviderCall call={call} isLive={growing} />}
        </Fragment>
      ))}
      {value !== undefined && (
        <div className="answer" aria-busy={growing}>
          <Structured {...{ value, text, growing }} />
        </div>
      )}
      <Files files={files} noun="Generated" />
      <Sources sources={cited} />
      {growing && isSilent && (
        <div className="note">
          <span className="spinner" /> Waiting for the model
        </div>
      )}
    </>
  );
}
