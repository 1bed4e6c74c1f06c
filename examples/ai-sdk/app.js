// Serves the page and the chat route.

import { fileURLToPath } from 'node:url';

import { build } from 'esbuild';
import express from 'express';

import { chatRoute } from './route.js';

const PAGE = fileURLToPath(new URL('page', import.meta.url));

export async function app({ runstreamUrl, model, refund }) {
  const { outputFiles } = await build({
    entryPoints: [`${PAGE}/chat.jsx`],
    define: { 'process.env.RUNSTREAM_SERVER': JSON.stringify(runstreamUrl) },
    ...{ bundle: true, minify: true, format: 'esm', jsx: 'automatic', write: false },
  });
  return express()
    .get('/chat.js', (_, response) => response.type('js').send(outputFiles[0].text))
    .use(express.static(PAGE))
    .post('/api/chat', express.json({ limit: '10mb' }), chatRoute({ model, refund }));
}
