import { readFile } from 'node:fs/promises';

import { HttpAgent } from '@ag-ui/client';
import { runSample, samplesOf, startServer } from '@runstream/testkit';
import { expect, onTestFinished, test } from 'vitest';

import { noServer } from '../support.js';
import { EXAMPLE, findPython, startApp } from './apps.js';

test.skipIf(noServer || !findPython())(
  'the example runs as its README says',
  async () => {
    const app = await startApp('app');
    onTestFinished(app.close);
    const shipped = await readFile(`${EXAMPLE}/runstream.toml`, 'utf8');
    const config = shipped.replace('http://127.0.0.1:8000', app.url);
    const server = await startServer({ config, apiKey: null });
    onTestFinished(server.close);
    const [sample] = samplesOf('../examples/pydantic-ai/README.md');
    const modules = { '@ag-ui/client': { HttpAgent } };
    const options = { scope: { console: { log() {} } }, modules, server: server.url };
    const { messages, state } = await runSample(sample, { ...options, result: 'agent' });
    expect([messages.at(-1).content.trim(), state]).toEqual(['Ordered: tea.', { items: ['tea'] }]);
    expect(app.orders).toEqual(['Ordered: tea.']);
  },
  90_000,
);
