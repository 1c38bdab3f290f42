import { run, runSteps } from "./run.mjs";
import { ensureBuild } from "./setup.mjs";

await runSteps(async () => {
  await ensureBuild();
  await run("tsx", ["soak/main.ts", ...process.argv.slice(2)]);
});
