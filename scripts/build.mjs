import { runSteps } from "./run.mjs";
import { ensureBuild } from "./setup.mjs";

await runSteps(ensureBuild);
