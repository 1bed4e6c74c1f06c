// The contract is in bench/src/subject.rs.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { stepCountIs, streamText, tool } from 'ai';
import { z } from 'zod';

const [baseURL, streams, warmUp, prompt, stallMs] = process.argv.slice(2);
const model = createOpenAICompatible({ name: 'bench', baseURL })('bench');
let textBytes = 0;

const save = tool({
  description: 'Saves text.',
  inputSchema: z.object({ text: z.string() }),
  execute: ({ text }) => {
    textBytes += text.length;
    return 'Saved.';
  },
});

async function run(prompt, stall) {
  const result = streamText({ model, prompt, tools: { save }, stopWhen: stepCountIs(10_000) });
  for await (const text of result.textStream) {
    textBytes += text.length;
    if (stall > 0) {
      await sleep(stall);
      return;
    }
  }
}

function spent() {
  const usage = process.resourceUsage();
  // `usage.maxRSS` would start at the parent's peak.
  const [, peak] = /VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'));
  return { cpu: usage.userCPUTime + usage.systemCPUTime, peak: Number(peak) * 1.024 };
}

await run(warmUp, 0);
textBytes = 0;
const before = spent();
await Promise.all(Array.from({ length: Number(streams) }, () => run(prompt, Number(stallMs))));
const after = spent();
const cost = { cpu_micros: after.cpu - before.cpu, peak_kb: after.peak - before.peak };
console.log(JSON.stringify({ ...cost, text_bytes: textBytes }));
process.exit();
