// What the model was given in one step: text as it is, and never as Markdown.

import type { Message, StepRequest, Transcript } from '@runstream/sdk';
import { memo, type ReactNode, useCallback, useMemo } from 'react';

import { counted, glimpse, ROLES } from '../format.js';
import { Copy } from '../parts/Copy.js';
import { Disclosure } from '../parts/Disclosure.js';
import { Icon } from '../parts/Icon.js';
import { Empty, Problem } from '../parts/notices.js';
import { Windowed } from '../parts/Windowed.js';
import { Frame } from '../shell/Frame.js';
import { go, href, type Route } from '../shell/route.js';
import { useLoaded, useServer } from '../shell/server.js';
import { Long, Plain } from '../text/Plain.js';
import { Files } from './Call.js';
import { ITEMS_A_PAGE } from './Conversation.js';
import { type Fact, Facts } from './Facts.js';

/** How many steps before and after the one that is shown the menu offers. */
const NEARBY = 100;

/** An attempt, by its `seq` in the log of the run or of a sub-agent's `task`. */
export interface Attempt {
  step?: string | undefined;
  task?: string | undefined;
}

export function inputAddress(run: string, { step, task }: Attempt): Parameters<typeof href> {
  return [['runs', run], { view: 'input', step, task }];
}

/** Every model call, in the order of the timeline. An outside agent keeps its own to itself. */
function attemptsOf(transcript: Transcript, task?: string): (Attempt & { label: string })[] {
  if (transcript.format) return [];
  return transcript.items.flatMap((item) => {
    if (item.type !== 'step' || !item.model) return [];
    const outcome = item.state === 'discarded' ? ' (discarded)' : '';
    const label = `${task ? `${transcript.agentName}: step` : 'Step'} ${item.step}${outcome}`;
    const below = item.calls.flatMap(({ delegation }) =>
      delegation ? attemptsOf(delegation.transcript, delegation.delegationId) : [],
    );
    return [{ step: item.id, task, label }, ...below];
  });
}

export function ModelInput(props: { id: string; transcript: Transcript; query: Route['query'] }) {
  const { id, transcript, query } = props;
  const attempts = attemptsOf(transcript);
  const { step, task } = query.step ? query : (attempts[0] ?? {});
  const at = attempts.findIndex((it) => it.step === step && it.task === task);
  const { executions } = useServer().client;
  const { data: request, error } = useLoaded(
    useCallback(
      async (signal) =>
        step ? executions.stepRequest(id, step, { delegationId: task, signal }) : undefined,
      [executions, id, step, task],
    ),
  );
  const json = useMemo(() => request && JSON.stringify(request, null, 2), [request]);
  const move = (to: number) => attempts[to] && go(...inputAddress(id, attempts[to]));
  const stepper = (label: string, to: number) => (
    <button className="button" aria-disabled={!attempts[to]} onClick={() => move(to)}>
      {label}
    </button>
  );
  const first = Math.max(0, at - NEARBY);
  return (
    <Frame label="Model input" className="given" isReady={request !== undefined}>
      {at >= 0 && (
        <div className="buttons">
          <select
            aria-label="Step"
            value={at}
            onChange={(event) => move(Number(event.currentTarget.value))}
          >
            {attempts.slice(first, at + NEARBY).map(({ label }, index) => (
              <option key={first + index} value={first + index}>
                {label}
              </option>
            ))}
          </select>
          {stepper('Previous', at - 1)}
          {stepper('Next', at + 1)}
          {json && <Copy text={json} label="Copy as JSON" />}
        </div>
      )}
      {!step && transcript.lastSeq > 0 && (
        <Empty title={transcript.format ? 'This agent runs elsewhere' : 'No model has been called'}>
          {transcript.format && 'Only it knows what its model was given.'}
        </Empty>
      )}
      <Problem title="Cannot read what the model was given" error={error} />
      {request && <Given request={request} />}
    </Frame>
  );
}

const Given = memo(function Given({ request }: { request: StepRequest }) {
  const { model, instructions, tools, settings, messages } = request;
  const choice = settings.tool_choice;
  const facts: Fact[] = [
    ['Model', model],
    ['Temperature', settings.temperature],
    ['Most output tokens', settings.max_output_tokens],
    ['Reasoning effort', settings.reasoning_effort],
    ['Tool choice', typeof choice === 'object' ? choice.tool : choice],
  ];
  return (
    <>
      <Facts facts={facts.filter(([, value]) => value !== undefined)} />
      <section aria-label="Instructions">
        <h2>{instructions ? 'Instructions' : 'No instructions'}</h2>
        {instructions && (
          <div className="entry">
            <Text text={instructions} />
          </div>
        )}
      </section>
      <section aria-label="Messages">
        <h2>{counted(messages.length, 'message')}</h2>
        <Windowed items={messages} page={ITEMS_A_PAGE} noun="message">
          {({ role, parts }) => (
            <div className={`entry from-${role}`}>
              <h3>{ROLES[role]}</h3>
              {parts.map((part, index) => (
                <Part key={index} part={part} />
              ))}
            </div>
          )}
        </Windowed>
      </section>
      <section aria-label="Tools">
        <h2>{counted(tools.length, 'tool')}</h2>
        {tools.length > 0 && (
          <div className="calls">
            <Windowed items={tools} page={ITEMS_A_PAGE} noun="tool" fromStart>
              {(tool) => <Tool {...tool} />}
            </Windowed>
          </div>
        )}
      </section>
    </>
  );
});

function Tool({ name, description, parameters }: StepRequest['tools'][number]) {
  const summary = (
    <>
      <Icon name="tool" />
      <span className="name">{name}</span>
      <span className="subject clipped">{glimpse(description)}</span>
    </>
  );
  return (
    <Disclosure className="call" summary={summary}>
      {() => (
        <>
          <Text text={description} />
          <Text label="Parameters" text={JSON.stringify(parameters, null, 2)} />
        </>
      )}
    </Disclosure>
  );
}

function Part({ part }: { part: Message['parts'][number] }) {
  const ofCall = (what: string, call: { tool: string; call_id: string }) => (
    <>
      {what} <Plain text={call.tool} /> <code>{call.call_id}</code>
    </>
  );
  switch (part.type) {
    case 'text':
      return <Text text={part.text} />;
    case 'reasoning':
      return <Text label="Reasoning" text={part.text} />;
    case 'file':
      return <Files files={[part]} />;
    case 'tool_call': {
      const text = part.unparsed_arguments ?? JSON.stringify(part.arguments, null, 2);
      return <Text label={ofCall('Call of', part)} text={text} />;
    }
    case 'tool_result':
      return (
        <>
          <Text
            label={ofCall(part.is_error ? 'Error from' : 'Result of', part)}
            text={part.output}
          />
          <Files files={part.files ?? []} />
        </>
      );
    default:
      return <Text text={JSON.stringify(part, null, 2)} />;
  }
}

function Text({ label, text }: { label?: ReactNode; text: string }) {
  return (
    <div>
      {label && <div className="label">{label}</div>}
      <pre>
        <Long text={text} />
      </pre>
    </div>
  );
}
