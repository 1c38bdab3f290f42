// `npm test` runs every stage but `release`.
// `npm test -- STAGE [ARGUMENTS]` runs one, and hands the arguments to its tool.
// `npm test -- quick` runs the fast checks, the unit tests and the main job once.
import path from "node:path";
import { ensureChromium } from "./chromium.mjs";
import { ROOT, run, runSteps, StepFailure } from "./run.mjs";
import { ensureBuild, ensureDependencies } from "./setup.mjs";

/** Given extra certificates, Node 20 parses all that it knows at each start, and the tests start it a thousand times. */
const LOOPBACK_ONLY = { NODE_EXTRA_CA_CERTS: "" };

/** @satisfies {Record<string, (args: string[]) => Promise<void>>} */
const STAGES = {
  format: () => run("prettier", ["--check", "--log-level=warn", "."]),
  types: () => run("tsc", ["--project", "tsconfig.source.json"]),
  imports: () => run("node", ["scripts/check-imports.mjs"]),
  knip: (args) => run("knip", ["--no-progress", ...args]),
  lint: (args) => run("eslint", ["--max-warnings=0", ...args]),
  vitest: (args) => runVitest("main", args, LOOPBACK_ONLY),
  browser: async (args) => {
    const TIDEMARK_CHROMIUM = await ensureChromium();
    await ensureBuild();
    await run("playwright", ["test", ...args], { TIDEMARK_CHROMIUM, ...LOOPBACK_ONLY });
  },
  release: (args) => runVitest("release", args),
};

/**
 * @param {string} project One of those in vitest.config.ts.
 * @param {string[]} args
 * @param {Record<string, string>} environment
 */
async function runVitest(project, args, environment = {}) {
  await ensureBuild();
  await run("vitest", ["run", `--project=${project}`, ...args], { NODE_ENV: "test", ...environment });
}

/** Vitest takes these as parts of paths. */
const QUICK_TESTS = ["lib/", "app/", "test/replication/main-job.test.ts"].map((each) => path.join(ROOT, each));

/**
 * Runs a stage in a process of its own, and prints its output in one piece when it has ended.
 * @param {string} name
 */
async function runAside(name) {
  /** @type {Buffer[]} */
  const output = [];
  await run(process.execPath, [import.meta.filename, name], {}, (chunk) => output.push(chunk)).finally(() => {
    console.log(`\n== ${name}\n${Buffer.concat(output).toString()}`);
  });
}

/**
 * Runs `vitest`, and beside it the other stages one after another: its tests leave the processor idle as they wait.
 * @param {string[]} others
 * @param {string[]} vitestArgs
 */
async function runTogether(others, vitestArgs) {
  await ensureBuild();
  /** @type {string[]} */
  const failed = [];
  const tests = STAGES.vitest(vitestArgs).catch(() => failed.push("vitest"));
  for (const name of others) await runAside(name).catch(() => failed.push(name));
  await tests;
  if (failed.length > 0) throw new StepFailure(`\nFailed stages: ${failed.join(", ")}`);
  console.log("\nAll stages passed");
}

const [chosen, ...args] = process.argv.slice(2);

await runSteps(async () => {
  const others = Object.keys(STAGES).filter((name) => name !== "vitest" && name !== "release");
  if (chosen === undefined) return runTogether(others, []);
  if (chosen === "quick") return runTogether(["format", "types", "imports"], QUICK_TESTS);
  const stage = Object.entries(STAGES).find(([name]) => name === chosen)?.[1];
  if (!stage) throw new StepFailure(`Choose quick, or one of: ${Object.keys(STAGES).join(", ")}.`);
  await ensureDependencies();
  await stage(args);
});
