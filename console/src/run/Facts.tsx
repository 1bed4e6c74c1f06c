import type { Transcript } from '@runstream/sdk';

import { cost, date, duration, tokens, tokensInDetail } from '../format.js';
import { useClock } from '../shell/clock.js';

export type Fact = [name: string, value: string | number | undefined, detail?: string];

export function Facts({ facts }: { facts: Fact[] }) {
  return (
    <dl className="facts">
      {facts.map(([name, value, detail]) => (
        <div key={name} title={detail}>
          <dt>{name}</dt>
          <dd>{value ?? '–'}</dd>
        </div>
      ))}
    </dl>
  );
}

export function RunFacts({ transcript }: { transcript: Transcript }) {
  const { agentName, startedAt, updatedAt = Infinity, status, summary } = transcript;
  const { usage } = summary;
  const now = useClock(status === 'running');
  const sinceLastEvent = status === 'running' ? Math.max(0, now - updatedAt) : 0;
  const facts: Fact[] = [
    ['Agent', agentName],
    ['Started', startedAt && date(startedAt)],
    [
      'Time',
      duration(summary.duration_ms + sinceLastEvent),
      'Without the time spent waiting for input',
    ],
    ['Steps', summary.steps.toLocaleString('en')],
    ['Tool calls', summary.tool_calls.toLocaleString('en')],
    ['Tokens', tokens(usage), tokensInDetail(usage)],
    ['Cost', cost(usage), usage.cost_usd === null ? 'No price is known' : undefined],
  ];
  return <Facts facts={facts} />;
}
