// `npm test` runs every stage. `npm test -- STAGE [ARGUMENTS]` runs one, and hands the arguments to its tool.
// `npm test -- quick` runs the fast checks, the unit tests and the main job once.
import path from "node:path";
import { ensureChromium } from "./chromium.mjs";
import { ROOT, run, runSteps, StepFailure } from "./run.mjs";
import { ensureBuild, ensureDependencies } from "./setup.mjs";

/** @type {Record<string, (args: string[]) => Promise<void>>} */
const STAGES = {
  format: () => run("prettier", ["--check", "--log-level=warn", "."]),
  types: () => run("tsc", ["--project", "tsconfig.source.json"]),
  imports: () => run("node", ["scripts/check-imports.mjs"]),
  knip: (args) => run("knip", ["--no-progress", ...args]),
  lint: (args) => run("eslint", ["--max-warnings=0", ...args]),
  vitest: async (args) => {
    await ensureBuild();
    await run("vitest", ["run", ...args], { NODE_ENV: "test" });
  },
  browser: async (args) => {
    const TIDEMARK_CHROMIUM = await ensureChromium();
    await ensureBuild();
    await run("playwright", ["test", ...args], { TIDEMARK_CHROMIUM });
  },
};

const QUICK_STAGES = ["format", "types", "imports", "vitest"];
/** Vitest takes these as parts of paths. */
const QUICK_TESTS = ["lib/", "app/", "test/main-job.test.ts"].map((each) => path.join(ROOT, each));

const [chosen, ...args] = process.argv.slice(2);
const isQuick = chosen === "quick";

await runSteps(async () => {
  const names = isQuick ? QUICK_STAGES : chosen === undefined ? Object.keys(STAGES) : [chosen];
  const stages = Object.entries(STAGES).filter(([name]) => names.includes(name));
  if (stages.length === 0) throw new StepFailure(`Choose quick, or one of: ${Object.keys(STAGES).join(", ")}.`);
  await ensureDependencies();

  const failed = [];
  for (const [name, stage] of stages) {
    console.log(`\n== ${name}`);
    try {
      await stage(isQuick && name === "vitest" ? QUICK_TESTS : args);
    } catch (error) {
      console.error(error instanceof StepFailure ? error.message : error);
      failed.push(name);
    }
  }
  if (failed.length > 0) throw new StepFailure(`\nFailed stages: ${failed.join(", ")}`);
  console.log("\nAll stages passed");
});
