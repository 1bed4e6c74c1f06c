export default { test: { testTimeout: 30_000, hookTimeout: 30_000, maxWorkers: 3 } };
