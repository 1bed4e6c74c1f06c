// Numbers, times and names, as the console words them.

import type { ExecutionStatus, Usage } from '@runstream/sdk';

import { serverNow } from './shell/clock.js';

const whole = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const cents = new Intl.NumberFormat('en', { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const fraction = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });

export function counted(count: number, noun: string): string {
  return `${whole.format(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** A whole number, in short if it is large. */
export function amount(count: number): string {
  return (count < 100_000 ? whole : compact).format(Math.round(count));
}

export function duration(ms: number): string {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** With `~` if the provider reported none, and the runtime estimated them. */
export function tokens({ input_tokens, output_tokens, estimated }: Usage): string {
  return `${estimated ? '~' : ''}${amount(input_tokens + output_tokens)}`;
}

export function tokensInDetail(usage: Usage): string {
  const parts = [
    [usage.input_tokens, 'in'],
    [usage.output_tokens, 'out'],
    [usage.cache_read_tokens || undefined, 'read from the cache'],
    [usage.cache_write_tokens || undefined, 'written to the cache'],
    [usage.reasoning_tokens || undefined, 'of reasoning'],
  ] as const;
  const known = parts.flatMap(([n, what]) => (n === undefined ? [] : `${whole.format(n)} ${what}`));
  return known.join(', ') + (usage.estimated ? ' (estimated)' : '');
}

/** A price that is not known is not zero. */
export function cost({ cost_usd }: Usage): string | undefined {
  return cost_usd === null ? undefined : dollars(cost_usd);
}

export function dollars(sum: number): string {
  return `$${(sum > 0 && sum < 0.1 ? fraction : cents).format(sum)}`;
}

export function date(time: string | number): string {
  return calendar.format(new Date(time));
}

export function ago(time: string): string {
  const minutes = Math.floor((serverNow() - Date.parse(time)) / 60_000);
  if (minutes < 1) return 'just now';
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : date(time);
}

export const ROLES = { system: 'System', user: 'User', assistant: 'Assistant', tool: 'Tool' };

/** `max_steps` as `max steps`. */
export function words(code: string): string {
  return code.replaceAll('_', ' ');
}

/** The start of a text, on one line. */
export function glimpse(text: string): string {
  return text.slice(0, 160).replace(/\s+/g, ' ').trim();
}

export function hasEnded(status: ExecutionStatus): boolean {
  return status === 'completed' || status === 'failed' || status === 'cancelled';
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function bytes(count: number): string {
  if (count < 1000) return counted(count, 'byte');
  return count < 999_500 ? `${Math.round(count / 1000)} kB` : `${(count / 1e6).toFixed(1)} MB`;
}

/** Whether it is a format that can neither run nor load anything. */
export function isPicture(mediaType: string): boolean {
  return /^image\/(png|jpeg|gif|webp)$/.test(mediaType);
}
