import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  resolve: { alias: { "@": import.meta.dirname } },
  test: {
    include: ["{app,bench,lib,scripts,soak,test}/**/*.test.{ts,tsx}"],
    // Only a backstop: each wait in a test has a deadline of its own, which says what did not happen.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    // Tests mostly wait for servers, so even a small machine runs three files at once.
    maxWorkers: Math.max(3, Math.min(6, availableParallelism() - 1)),
  },
});
