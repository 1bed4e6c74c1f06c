// The code samples of the manual, so that tests run what readers copy.

import { readFileSync } from 'node:fs';

const AsyncFunction = (async () => {}).constructor;

/** The samples of a page in `docs/`, in order. `language` is a regular expression. */
export function samplesOf(page, language = 'jsx?') {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), 'utf8');
  return [...text.matchAll(new RegExp(`^\`{3}(?:${language})\\n(.*?)^\`{3}`, 'gms'))].map(
    ([, code]) => code,
  );
}

/**
 * Runs a sample, and gives the value of the expression `result` at its end.
 * @param {object} options
 * @param {object} options.scope The names that the sample takes for granted.
 * @param {object} [options.modules] What each of its imports gives.
 * @param {string} [options.server] Takes the place of every address in it.
 */
export function runSample(code, { scope, modules, server, result }) {
  const body = code
    .replace(/^import (\{.*\}) from ('.*');$/gm, 'const $1 = modules[$2];')
    .replace(/https?:\/\/[^'"`/]+/g, server);
  const run = new AsyncFunction('modules', ...Object.keys(scope), `${body}\nreturn ${result};`);
  return run(modules, ...Object.values(scope));
}
