// The fields that narrow a page. Their values are in the address, and nowhere else.

import type { ListOptions } from '@runstream/sdk';
import { createContext, type ReactNode, useContext, useState } from 'react';

import { Icon } from '../parts/Icon.js';
import { currentRoute, go, href, type Route } from '../shell/route.js';
import { useServer } from '../shell/server.js';

export type Query = Route['query'];

/** The parts of an address that leave something out. */
const NARROWING = ['q', 'user', 'agent', 'model', 'status', 'from', 'to'];

export function isNarrowed(query: Query): boolean {
  return NARROWING.some((name) => query[name]);
}

/** `from` and `to` are whole days in this machine's zone, or with `zone=utc` in UTC. */
export function listOptions({ q, user, agent, from, to, zone, cursor }: Query): ListOptions {
  const start = (day: string | undefined, later: number) => {
    if (!day) return undefined;
    const time = new Date(`${day}T00:00${zone === 'utc' ? 'Z' : ''}`);
    if (Number.isNaN(time.getTime()))
      throw new Error(`“${day}” is not a date, such as 2026-03-01.`);
    if (zone === 'utc') time.setUTCDate(time.getUTCDate() + later);
    else time.setDate(time.getDate() + later);
    return time;
  };
  return { q, user, agent, since: start(from, 0), until: start(to, 1), cursor };
}

const Address = createContext<{ section: string; query: Query }>({ section: '', query: {} });

function useFilter(name: string): [string, (value: string) => void] {
  const { section, query } = useContext(Address);
  const value = query[name] ?? '';
  const set = (next: string) => {
    // The address may be ahead of what is drawn. A field also loses the focus as its page is left.
    const now = currentRoute();
    if (now.path.join('/') !== section || next === (now.query[name] ?? '')) return;
    go([section], { ...now.query, cursor: undefined, [name]: next });
  };
  return [value, set];
}

interface Props {
  section: string;
  query: Query;
  /** Always in view. On a phone, a button shows the others. */
  first: ReactNode;
  children: ReactNode;
}

export function Filters({ section, query, first, children }: Props) {
  const [isOpen, setOpen] = useState(false);
  const count = NARROWING.filter((name) => name !== 'q' && query[name]).length;
  const { days, by, sort } = query;
  return (
    <Address.Provider value={{ section, query }}>
      <form
        className="filters"
        role="search"
        aria-label="Filters"
        onSubmit={(event) => event.preventDefault()}
      >
        {first}
        <button
          type="button"
          className="button narrow"
          aria-expanded={isOpen}
          onClick={() => setOpen(!isOpen)}
        >
          {count ? `Filters (${count})` : 'Filters'}
        </button>
        <div className={isOpen ? 'others' : 'others closed'}>
          {children}
          {isNarrowed(query) && (
            <a className="button quiet" href={href([section], { days, by, sort })}>
              Clear filters
            </a>
          )}
        </div>
      </form>
    </Address.Provider>
  );
}

/** Whole words and names match nothing until they are whole, so it waits for Enter or for leaving. */
export function TextFilter({ name, label, hint }: { name: string; label: string; hint: string }) {
  const [value, set] = useFilter(name);
  const [typed, setTyped] = useState<{ over: string; text: string }>();
  if (typed && typed.over !== value) setTyped(undefined);
  const text = typed?.over === value ? typed.text : value;
  return (
    <label className={name === 'q' ? 'filter words' : 'filter'}>
      {name === 'q' && <Icon name="magnifier" />}
      <input
        type="search"
        aria-label={label}
        placeholder={hint}
        enterKeyHint="search"
        autoCapitalize="off"
        value={text}
        onChange={({ currentTarget: { value: text } }) => {
          setTyped({ over: value, text });
          if (!text) set('');
        }}
        onKeyDown={(event) => event.key === 'Enter' && set(text)}
        onBlur={() => set(text)}
      />
    </label>
  );
}

export function UserFilter() {
  return <TextFilter name="user" label="Filter by user" hint="Any user" />;
}

/** `choices` has each value's label. The empty value comes first. */
export function Choice(props: { name: string; label?: string; choices: [string, string][] }) {
  const { name, label = `Filter by ${name}`, choices } = props;
  const [value, set] = useFilter(name);
  const isKnown = choices.some(([known]) => known === value);
  return (
    <select aria-label={label} value={value} onChange={(event) => set(event.currentTarget.value)}>
      {[...choices, ...(isKnown ? [] : [[value, value]])].map(([choice, text]) => (
        <option key={choice} value={choice}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function AgentFilter() {
  const names = useServer().agents.map(({ name }): [string, string] => [name, name]);
  return <Choice name="agent" choices={[['', 'Any agent'], ...names]} />;
}

export function DayFilter({ name, label }: { name: string; label: string }) {
  const [value, set] = useFilter(name);
  const { zone } = useContext(Address).query;
  const [typed, setTyped] = useState<string>();
  // A year counts up from 0002 as it is typed.
  const changed = (day: string) => {
    const isPartial = day !== '' && day < '1970';
    setTyped(isPartial ? day : undefined);
    if (!isPartial) set(day);
  };
  return (
    <label className="filter day">
      <span className="muted">{zone === 'utc' ? `${label} (UTC)` : label}</span>
      <input
        type="date"
        className={value || typed ? undefined : 'unset'}
        max="9999-12-30"
        value={typed ?? value}
        onChange={(event) => changed(event.currentTarget.value)}
        onBlur={() => setTyped(undefined)}
      />
    </label>
  );
}
