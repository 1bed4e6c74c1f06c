// Makes the console into one page, and the content security policy that goes with it.

import { createHash } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export async function readJson(path) {
  return JSON.parse(await readFile(join(ROOT, path), 'utf8'));
}

/** The bundler, and the libraries that the console and the SDK import. */
export async function dependencies() {
  const manifests = ['sdk/typescript/package.json', 'console/package.json'].map(readJson);
  return Object.assign({}, ...(await Promise.all(manifests)).map((it) => it.dependencies));
}

/** @param {string} installed The folder from which the `dependencies` can be imported. */
export async function bundle(installed) {
  const esbuild = createRequire(join(installed, 'package.json'))('esbuild');
  const source = (name) => join(ROOT, 'console/src', name);
  const libraries = Object.keys(await dependencies());
  const { outputFiles, metafile } = await esbuild.build({
    entryPoints: [source('main.tsx'), source('styles/main.css')],
    absWorkingDir: installed,
    // An alias is looked up from the working folder, wherever the file that imports it is.
    alias: {
      ...Object.fromEntries(libraries.map((name) => [name, name])),
      '@runstream/sdk': join(ROOT, 'sdk/typescript/src/index.ts'),
      '@runstream/sdk/react': join(ROOT, 'sdk/typescript/src/react/index.ts'),
      react: 'preact/compat',
    },
    tsconfigRaw: { compilerOptions: { jsx: 'react-jsx', verbatimModuleSyntax: true } },
    // Temml's style sheet names a font for script letters, which the page does without.
    loader: { '.svg': 'dataurl', '.woff2': 'empty' },
    charset: 'utf8',
    bundle: true,
    minify: true,
    format: 'esm',
    target: ['chrome123', 'firefox120', 'safari17.5'],
    legalComments: 'none',
    logLevel: 'silent',
    metafile: true,
    outdir: 'unwritten',
    write: false,
  });
  const output = (extension) => outputFiles.find(({ path }) => path.endsWith(extension)).text;
  // In an inline script, `<!--` changes where the browser takes it to end.
  const script = output('.js').replaceAll('<!--', '\\x3C!--');
  const style = output('.css');
  const icon = await readFile(source('icon.svg'), 'base64');
  const page = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1, interactive-widget=resizes-content">
<title>Runstream</title>
<link rel="icon" href="data:image/svg+xml;base64,${icon}">
<style>${style}</style>
<noscript>The Runstream console needs JavaScript.</noscript>
<div id="app"></div>
<script type="module">${script}</script>
<!--
${await licences(Object.keys(metafile.inputs), installed)}
-->
</html>
`;
  const policy = [
    "default-src 'none'",
    `script-src ${hash(script)}`,
    `style-src ${hash(style)}`,
    "connect-src 'self'",
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join('; ');
  return { page, policy };
}

function hash(text) {
  return `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
}

/** The notices that the bundled libraries ask to be passed on. */
async function licences(inputs, installed) {
  const folderOf = (path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [];
  const notices = [...new Set(inputs.flatMap(folderOf))].sort().map(async (folder) => {
    const files = await readdir(resolve(installed, folder));
    const name = folder.split('node_modules/').at(-1);
    const licence = files.find((file) => /^licen[cs]e/i.test(file));
    const read = (file) => readFile(resolve(installed, folder, file), 'utf8');
    if (licence) return `This page includes ${name}:\n\n${await read(licence)}`;
    const { license, repository } = JSON.parse(await read('package.json'));
    if (!license) throw new Error(`${name} names no licence.`);
    return `This page includes ${name}, under the ${license} licence: ${repository?.url}\n`;
  });
  return (await Promise.all(notices)).join('\n').replaceAll('--', '- -');
}
