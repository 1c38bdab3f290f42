import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { checkDumpPrograms } from "./dump-programs";

test("pg_dump is found where Homebrew puts it, and must be as new as both servers", async () => {
  const prefix = await mkdtemp(path.join(tmpdir(), "tidemark-homebrew-"));
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await rm(prefix, { recursive: true });
  });
  const directory = path.join(prefix, "opt/postgresql@98/bin");
  await mkdir(directory, { recursive: true });
  for (const name of ["pg_dump", "pg_restore"])
    await writeFile(path.join(directory, name), `#!/bin/sh\necho "${name} (PostgreSQL) 98.1 (Homebrew)"`, {
      mode: 0o755,
    });

  expect(await checkDumpPrograms(12, 98)).toMatchObject({ level: "warning" });
  vi.stubEnv("HOMEBREW_PREFIX", prefix);
  expect(await checkDumpPrograms(12, 98)).toMatchObject({ level: "ok" });
  for (const [upstream, destination] of [
    [99, 12],
    [12, 99],
  ] as const)
    expect((await checkDumpPrograms(upstream, destination)).message).toMatch(/need pg_dump 99 .* has only 98/);
});
