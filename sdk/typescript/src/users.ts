// What a backend does for its users, beside their sessions and runs. All of it needs a key.

import { type PageOptions, pageQuery, timeOf } from './executions.js';
import type { Http, RequestOptions } from './http.js';
import type { Page, SecretInfo, UsageTotal } from './wire.js';

/** A user is any string of your choice, and needs no making. */
export class Users {
  readonly #http: Http;

  /** @internal */
  constructor(http: Http) {
    this.#http = http;
  }

  /** Stores a secret for the user's runs. It cannot be read back. */
  setSecret(
    user: string,
    name: string,
    value: string,
    { signal }: RequestOptions = {},
  ): Promise<void> {
    const path = ['users', user, 'secrets', name];
    return this.#http.retrying({ method: 'PUT', path, body: { value }, signal });
  }

  /** The names of the user's secrets. */
  secrets(user: string, { signal }: RequestOptions = {}): Promise<Page<SecretInfo>> {
    return this.#http.retrying({ path: ['users', user, 'secrets'], signal });
  }

  deleteSecret(user: string, name: string, { signal }: RequestOptions = {}): Promise<void> {
    return this.#http.once({ method: 'DELETE', path: ['users', user, 'secrets', name], signal });
  }

  /** Erases the user's sessions, runs, uploads, secrets and workspace, and ends their tokens. */
  delete(user: string, { signal }: RequestOptions = {}): Promise<void> {
    return this.#http.retrying({ method: 'DELETE', path: ['users', user], signal });
  }
}

type Grouping = 'user' | 'agent' | 'model' | 'day';

export interface UsageQuery extends PageOptions {
  /** There is a total for each value of these. Without it there is one total. */
  by?: Grouping | readonly Grouping[] | undefined;
  user?: string | undefined;
  agent?: string | undefined;
  model?: string | undefined;
  /** Puts the totals with the most of this first. `tokens` counts input and output together. */
  sort?: 'runs' | 'failed_runs' | 'first_token_ms' | 'tokens' | 'cost_usd' | undefined;
  /** Only the days, in UTC, that end after this time. */
  since?: Date | string | undefined;
  /** Only the days, in UTC, that begin before this time. */
  until?: Date | string | undefined;
}

/** Runs, tokens and cost, in totals that outlive the runs. */
export class UsageTotals {
  readonly #http: Http;

  /** @internal */
  constructor(http: Http) {
    this.#http = http;
  }

  list({ by = [], user, agent, model, sort, since, until, ...page }: UsageQuery = {}): Promise<
    Page<UsageTotal>
  > {
    const filters = { user, agent, model, sort, since: timeOf(since), until: timeOf(until) };
    const query = { by: [by].flat().join() || undefined, ...filters, ...pageQuery(page) };
    return this.#http.retrying({ path: ['usage'], query, signal: page.signal });
  }
}
