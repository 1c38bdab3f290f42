// `npm test` runs the checks and the main tests, and `npm test -- release` all the others.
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
  vitest: (args) => runVitest(args.length > 0 ? ["main", "long"] : ["main"], args, LOOPBACK_ONLY),
  browser: async (args) => {
    const TIDEMARK_CHROMIUM = await ensureChromium();
    await ensureBuild();
    await run("playwright", ["test", ...args], { TIDEMARK_CHROMIUM, ...LOOPBACK_ONLY });
  },
  long: (args) => runVitest(["long"], args, LOOPBACK_ONLY),
  installs: (args) => runVitest(["release"], args),
};

const CHECKS = ["format", "types", "imports", "knip", "lint"];

/**
 * @param {string[]} projects Of those in vitest.config.ts.
 * @param {string[]} args
 * @param {Record<string, string>} environment
 */
async function runVitest(projects, args, environment = {}) {
  await ensureBuild();
  await run("vitest", ["run", ...projects.map((name) => `--project=${name}`), ...args], {
    NODE_ENV: "test",
    ...environment,
  });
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
 * Runs `main`, and beside it the other stages one after another: its tests leave the processor idle as they wait.
 * @param {keyof typeof STAGES} main
 * @param {string[]} others
 * @param {string[]} args
 * @returns {Promise<string[]>} The stages that failed.
 */
async function runTogether(main, others, args = []) {
  await ensureBuild();
  /** @type {string[]} */
  const failed = [];
  const tests = STAGES[main](args).catch(() => failed.push(main));
  for (const name of others) await runAside(name).catch(() => failed.push(name));
  await tests;
  return failed;
}

/** @type {Record<string, () => Promise<string[]>>} */
const SUITES = {
  "": () => runTogether("vitest", CHECKS),
  quick: () => runTogether("vitest", ["format", "types", "imports"], QUICK_TESTS),
  release: async () => [...(await runTogether("long", ["browser"])), ...(await runTogether("installs", []))],
};

const [chosen = "", ...args] = process.argv.slice(2);

await runSteps(async () => {
  const suite = Object.entries(SUITES).find(([name]) => name === chosen)?.[1];
  if (suite && args.length === 0) {
    const failed = await suite();
    if (failed.length > 0) throw new StepFailure(`\nFailed stages: ${failed.join(", ")}`);
    console.log("\nAll stages passed");
    return;
  }
  const stage = Object.entries(STAGES).find(([name]) => name === chosen)?.[1];
  if (!stage)
    throw new StepFailure(
      `Choose quick or release, or one of these with its arguments: ${Object.keys(STAGES).join(", ")}.`,
    );
  await ensureDependencies();
  await stage(args);
});
