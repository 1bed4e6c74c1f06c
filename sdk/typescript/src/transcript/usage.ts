import type { RunEvent, Usage } from '../wire.js';

export const NO_USAGE: Usage = {
  input_tokens: 0,
  output_tokens: 0,
  cache_read_tokens: 0,
  cache_write_tokens: 0,
  reasoning_tokens: 0,
  cost_usd: null,
};

/** What the event adds to the totals. Summaries and ended delegations only repeat them. */
export function usageOf(event: RunEvent): Usage | undefined {
  switch (event.type) {
    case 'assistant_message':
    case 'step_discarded':
    case 'context_compacted':
    case 'compaction_failed':
    case 'run_resumed':
      return event.usage;
    default:
      return undefined;
  }
}

export function addUsage(ours: Usage, theirs: Usage): Usage {
  return {
    input_tokens: ours.input_tokens + theirs.input_tokens,
    output_tokens: ours.output_tokens + theirs.output_tokens,
    cache_read_tokens: ours.cache_read_tokens + theirs.cache_read_tokens,
    cache_write_tokens: ours.cache_write_tokens + theirs.cache_write_tokens,
    reasoning_tokens: ours.reasoning_tokens + theirs.reasoning_tokens,
    cost_usd: addCost(ours, theirs),
    ...((ours.estimated ?? theirs.estimated) && { estimated: true }),
  };
}

/** Unknown if the price of any token is. */
function addCost(ours: Usage, theirs: Usage): number | null {
  if (ours.cost_usd !== null && theirs.cost_usd !== null) return ours.cost_usd + theirs.cost_usd;
  const isEmpty = (usage: Usage) => usage.input_tokens + usage.output_tokens === 0;
  if (theirs.cost_usd === null && isEmpty(theirs)) return ours.cost_usd;
  return ours.cost_usd === null && isEmpty(ours) ? theirs.cost_usd : null;
}
