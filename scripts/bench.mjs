import { run, runSteps } from "./run.mjs";
import { ensureBuild } from "./setup.mjs";

await runSteps(async () => {
  await ensureBuild();
  await run("tsx", ["bench/main.ts", ...process.argv.slice(2)]);
});
