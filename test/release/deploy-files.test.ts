/** What can be checked with no container runtime and no running systemd. */
import { mkdtemp, readdir, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import manifest from "../../package.json";
import { removeDirectory } from "../../lib/cluster/scratch-directory";
import { ensureProgram } from "../../scripts/debian.mjs";
import { CLI, startCommand } from "../support/command";
import { condaProgram } from "../support/conda";
import { runProgram } from "../support/run-program";

const ROOT = path.join(import.meta.dirname, "../..");

test("the compose file is valid, and publishes its port on loopback alone", async () => {
  const compose = await condaProgram("docker-compose", "docker-compose", "5");
  const args = ["--file", path.join(ROOT, "deploy/compose.yaml"), "config", "--format=json"];
  expect(JSON.parse(await runProgram(compose, args)).services.tidemark).toMatchObject({
    image: `tidemark:${manifest.version}`,
    build: { context: ROOT },
    ports: [{ host_ip: "127.0.0.1", target: 4000 }],
  });
}, 900_000);

test("systemd finds no fault in the units", async () => {
  const analyze = await ensureProgram("systemd-analyze", "systemd");
  const directory = await mkdtemp(path.join(tmpdir(), "tidemark-units-"));
  onTestFinished(() => removeDirectory(directory));
  const names = await readdir(path.join(ROOT, "deploy/systemd"));
  for (const name of names) {
    const unit = await readFile(path.join(ROOT, "deploy/systemd", name), "utf8");
    // It checks that the program exists, and the command is not installed here.
    await writeFile(path.join(directory, name), unit.replace("ExecStart=tidemark ", `ExecStart="${CLI}" `));
  }
  const verify = startCommand(analyze, ["verify", ...names.map((name) => path.join(directory, name))]);
  expect(await verify.exited, verify.log()).toBe(0);
  // An unknown setting is only a warning.
  expect(verify.log()).not.toContain("tidemark");
}, 900_000);
