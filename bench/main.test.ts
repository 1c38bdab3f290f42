import path from "node:path";
import { expect, test } from "vitest";
import { runProgram } from "../test/support/run-program";

test("the benchmark runs at a tiny size, and prints both peers", { timeout: 600_000 }, async () => {
  const flags = ["--size", "0.002", "--runs", "1", "--only", "snapshot", "pgbench", "refresh", "long-copy"];
  const output = await runProgram(process.execPath, [
    "--import",
    "tsx",
    path.join(import.meta.dirname, "main.ts"),
    ...flags,
  ]);
  expect(output.match(/^ {2}Tidemark's speed over native's +[\d.]+ times$/gm)).toHaveLength(2);
  expect(output).toMatch(/greatest lag in the refresh +[\d.]+ s/);
  expect(output).toMatch(/over the table's rows +[\d.]+ times/);
});
