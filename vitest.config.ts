import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const TESTS = ["{app,bench,lib,scripts,soak,test}/**/*.test.{ts,tsx}"];
const RELEASE_TESTS = ["test/release/**/*.test.ts", "{bench,soak}/main.test.ts"];

/** Vitest starts the largest files first, so these short ones would run last, and for minutes alone. */
const LONG_RUNNING = /\/(cases|failover|standby|package|(bench|soak)\/main)\.test\.ts$/;

class LongRunningFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => (LONG_RUNNING.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

const resolve = { alias: { "@": import.meta.dirname } };
// Only a backstop: each wait in a test has a deadline of its own, which says what did not happen.
const timeouts = { testTimeout: 180_000, hookTimeout: 180_000 };

export default defineConfig({
  test: {
    projects: [
      {
        resolve,
        test: {
          ...timeouts,
          name: "main",
          include: TESTS,
          exclude: RELEASE_TESTS,
          globalSetup: "test/support/run-cache.ts",
          setupFiles: "test/support/before-each-file.ts",
          // A process runs one file after another, and loads and warms up lib/ only once.
          isolate: false,
        },
      },
      { resolve, test: { ...timeouts, name: "release", include: RELEASE_TESTS } },
    ],
    // Tests mostly wait for servers, so even a small machine runs four files at once.
    maxWorkers: Math.max(4, Math.min(6, availableParallelism() - 1)),
    sequence: { sequencer: LongRunningFirst },
  },
});
