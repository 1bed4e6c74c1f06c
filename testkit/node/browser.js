import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join } from 'node:path';

import { missing } from './missing.js';

/** Firefox asks nothing of other hosts: not for telemetry, updates or lists, and not by name. */
const FIREFOX_OFFLINE = {
  'app.normandy.enabled': false,
  'app.update.enabled': false,
  'browser.ml.enable': false,
  'browser.region.network.url': '',
  'browser.region.update.enabled': false,
  'browser.topsites.contile.enabled': false,
  'dom.push.connection.enabled': false,
  'extensions.blocklist.enabled': false,
  'extensions.systemAddon.update.enabled': false,
  'messaging-system.rsexperimentloader.enabled': false,
  'network.captive-portal-service.enabled': false,
  'network.dns.disabled': true,
  'network.proxy.type': 0,
  'network.trr.mode': 5,
  'services.settings.server': 'data:,#remote-settings-dummy/v1',
  'toolkit.telemetry.enabled': false,
  'toolkit.telemetry.server': '',
  'toolkit.telemetry.unified': false,
};

/** A test can read the clipboard, and spends little on processes, painting and the disk. */
const FIREFOX_FOR_TESTS = {
  'browser.cache.disk.enable': false,
  'browser.newtab.preload': false,
  'dom.events.testing.asyncClipboard': true,
  'dom.ipc.keepProcessesAlive.web': 1,
  'dom.ipc.processCount': 1,
  'dom.ipc.processPrelaunch.enabled': false,
  'fission.webContentIsolationStrategy': 0,
  'layout.frame_rate': 30,
  'ui.prefersReducedMotion': 1,
};

function find(browser, variable, names) {
  const folders = process.env.PATH.split(delimiter);
  const places = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  const found = (process.env[variable] ? [process.env[variable]] : places).find(existsSync);
  return found ?? missing(`${browser} was not found. Install it, or set ${variable} to its path.`);
}

/** The path in `CHROMIUM`, or the browser on `PATH`. Without one, browser tests are to skip. */
export function findChromium() {
  return find('Chromium', 'CHROMIUM', ['chromium', 'chromium-browser', 'google-chrome']);
}

/** As `findChromium`, with `FIREFOX`. */
export function findFirefox() {
  return find('Firefox', 'FIREFOX', ['firefox', 'firefox-esr']);
}

/** Pages of one `browser.newContext()` share connections, locks and storage, as tabs do. */
export async function launchChromium() {
  const { chromium } = await import('playwright-core');
  return chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu'] });
}

/**
 * An ordinary Firefox, which Playwright drives through WebDriver BiDi. From 1.65 on, Playwright
 * needs `emulation.setMediaFeaturesOverride`, which Debian's Firefox 153 lacks.
 */
export async function launchFirefox() {
  const { firefox } = await import('playwright-core');
  return firefox.launch({
    channel: 'moz-firefox',
    executablePath: findFirefox(),
    firefoxUserPrefs: { ...FIREFOX_OFFLINE, ...FIREFOX_FOR_TESTS },
    // Without this, a release build ignores `services.settings.server`.
    env: { ...process.env, MOZ_REMOTE_SETTINGS_DEVTOOLS: '1' },
  });
}

/** What axe finds wrong with the page as it is now: a line for each element, with the rule's name. */
export async function accessibilityFaults(page) {
  if (!(await page.evaluate(() => 'axe' in globalThis))) {
    const script = createRequire(import.meta.url).resolve('axe-core/axe.min.js');
    await page.evaluate(`${readFileSync(script, 'utf8')}; undefined`);
  }
  return page.evaluate(async () => {
    const options = { resultTypes: ['violations'], preload: false };
    const { violations } = await globalThis.axe.run(options);
    return violations.flatMap(({ id, nodes }) =>
      nodes.map(({ html, failureSummary }) => `${id}: ${html.slice(0, 120)} ${failureSummary}`),
    );
  });
}
