// `npm test` runs every stage. `npm test -- STAGE [ARGUMENTS]` runs one, and hands the arguments to its tool.
import { ensureChromium } from "./chromium.mjs";
import { run, runSteps, StepFailure } from "./run.mjs";
import { ensureBuild, ensureDependencies } from "./setup.mjs";

/** @type {Record<string, (args: string[]) => Promise<void>>} */
const STAGES = {
  format: () => run("prettier", ["--check", "--log-level=warn", "."]),
  types: () => run("tsc", ["--project", "tsconfig.source.json"]),
  imports: () => run("node", ["scripts/check-imports.mjs"]),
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

const [chosen, ...args] = process.argv.slice(2);

await runSteps(async () => {
  const stages = Object.entries(STAGES).filter(([name]) => chosen === undefined || name === chosen);
  if (stages.length === 0) throw new StepFailure(`Choose one of these stages: ${Object.keys(STAGES).join(", ")}.`);
  await ensureDependencies();

  const failed = [];
  for (const [name, stage] of stages) {
    console.log(`\n== ${name}`);
    try {
      await stage(args);
    } catch (error) {
      console.error(error instanceof StepFailure ? error.message : error);
      failed.push(name);
    }
  }
  if (failed.length > 0) throw new StepFailure(`\nFailed stages: ${failed.join(", ")}`);
  console.log("\nAll stages passed");
});
