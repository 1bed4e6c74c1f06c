// Writes src/openapi.ts from the server's OpenAPI document. A test fails when the two differ.

import { writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import openapiTypes, { astToString } from 'openapi-typescript';

export const source = new URL('../../../docs/openapi.json', import.meta.url);
export const target = new URL('../src/openapi.ts', import.meta.url);

export async function generate() {
  const types = await openapiTypes(source, { defaultNonNullable: false });
  return `// Generated from docs/openapi.json by \`npm run generate\`. Do not edit.\n\n${astToString(types)}`;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await writeFile(target, await generate());
