import { writeSync } from 'node:fs';

/** Says loudly that tests will be skipped, and gives `undefined`. In CI it throws instead. */
export function missing(what) {
  if (process.env.CI) throw new Error(`${what} Tests may not be skipped when CI is set.`);
  // Test runners hold back what a skipped file logs.
  writeSync(2, `\n*** SKIPPED: ${what} ***\n\n`);
  return undefined;
}
