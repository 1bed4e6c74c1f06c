// One bash that takes block after block, as a reader's terminal does.

import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';

const END = '--- the block has ended ---';

/**
 * `run` gives a block's standard output. `close` also ends what the blocks left in the background.
 * @param {{ cwd: string, env?: Record<string, string> }} options Of the environment, only `PATH` is inherited.
 */
export function startShell({ cwd, env }) {
  const all = { PATH: process.env.PATH, HOME: cwd, ...env };
  const child = spawn('bash', [], { cwd, env: all, detached: true });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  let errors = '';
  child.stderr.on('data', (text) => (errors += text));
  return {
    async run(block) {
      child.stdin.write(`{\n${block}\n} < /dev/null; printf '\\n%s\\n' '${END}'\n`);
      const output = [];
      for (let line; (line = await lines.next()).value !== END;) {
        if (line.done) throw new Error(`The shell has exited:\n${errors}`);
        output.push(line.value);
      }
      return output.join('\n');
    },
    close: () => void process.kill(-child.pid, 'SIGKILL'),
  };
}
