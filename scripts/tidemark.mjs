// Sets up, and then becomes the `tidemark` command: in this same process, so that npm's signals reach it.
import path from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT, runSteps } from "./run.mjs";
import { ensureBuild } from "./setup.mjs";

await runSteps(ensureBuild);
await import(pathToFileURL(path.join(ROOT, "dist/cli.js")).href);
