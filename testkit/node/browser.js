import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

import { missing } from './missing.js';

/** The path in `CHROMIUM`, or the browser on `PATH`. Without one, browser tests are to skip. */
export function findChromium() {
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const folders = process.env.PATH.split(delimiter);
  const places = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  const found = (process.env.CHROMIUM ? [process.env.CHROMIUM] : places).find(existsSync);
  return found ?? missing('Chromium was not found. Install it, or set CHROMIUM to its path.');
}

/** Pages of one `browser.newContext()` share connections, locks and storage, as tabs do. */
export async function launchChromium() {
  const { chromium } = await import('playwright-core');
  return chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu'] });
}
