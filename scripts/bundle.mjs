import path from "node:path";
import { build } from "esbuild";

const ENTRY_POINTS = { cli: "lib/cli/main.ts", web: "lib/cli/web-main.ts", worker: "lib/cli/worker-main.ts" };

// The bundled CommonJS packages call require() for Node's own modules.
const BANNER = `#!/usr/bin/env node
import { createRequire as createBundleRequire } from "node:module";
const require = createBundleRequire(import.meta.url);`;

/**
 * Writes each program as one file, `NAME.js`, that needs no package but Next.js.
 * @param {string} directory
 * @param {(keyof typeof ENTRY_POINTS)[]} programs
 */
export async function bundle(directory, programs = ["cli", "web", "worker"]) {
  await build({
    absWorkingDir: path.dirname(import.meta.dirname),
    entryPoints: programs.map((program) => ({ in: ENTRY_POINTS[program], out: program })),
    outdir: directory,
    bundle: true,
    platform: "node",
    format: "esm",
    target: "node20",
    external: ["next", "pg-native"],
    banner: { js: BANNER },
    logLevel: "silent",
  });
}
