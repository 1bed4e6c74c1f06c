export {
  accessibilityFaults,
  findChromium,
  findFirefox,
  launchChromium,
  launchFirefox,
} from './browser.js';
export { gate, lastText, startModel } from './model.js';
export { listen } from './listen.js';
export { findMcpFile, startShop } from './mcp.js';
export { missing } from './missing.js';
export { findPostgres, newDatabase, startPostgres } from './postgres.js';
export { startProxy } from './proxy.js';
export { runSample, samplesOf } from './samples.js';
export { startShell } from './shell.js';
export { findRunstream, startServer } from './server.js';
