// The MCP packages that judge us, which have a folder of their own.

import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

import { missing } from './missing.js';

const FOLDER = fileURLToPath(new URL('../../crates/tools/tests/node/', import.meta.url));

/** The path of a file in that folder, if its packages are installed. */
export function findMcpFile(name) {
  if (existsSync(`${FOLDER}node_modules/@modelcontextprotocol/conformance`)) return FOLDER + name;
  return missing(`MCP's packages are not installed. Run \`npm ci\` in ${FOLDER}.`);
}

/** A server on the official SDK, which can ask for OAuth consent and for input. */
export async function startShop(options) {
  return (await import(findMcpFile('shop.mjs'))).startShop(options);
}
