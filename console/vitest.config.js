// Every test runs twice. Choose one pass with `--project chromium` or `--project firefox`.
export default {
  test: {
    testTimeout: 120_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000 } },
    maxWorkers: 2,
    projects: [
      { extends: true, test: { name: 'chromium' } },
      {
        extends: true,
        test: { name: 'firefox', provide: { isFirefox: true }, globalSetup: 'test/postgres.js' },
      },
    ],
  },
};
