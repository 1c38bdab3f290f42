import { chmod, readdir, rm } from "node:fs/promises";
import path from "node:path";
import { build } from "esbuild";

const ENTRY_POINTS = { cli: "lib/cli/main.ts", web: "lib/cli/web-main.ts", worker: "lib/cli/worker-main.ts" };

// The bundled CommonJS packages call require() for Node's own modules.
const BANNER = `#!/usr/bin/env node
import { createRequire as createBundleRequire } from "node:module";
const require = createBundleRequire(import.meta.url);`;

/**
 * Writes each program as `NAME.js`, which needs no package but Next.js. The command is split at its dynamic imports,
 * so that each verb loads only its own code.
 * @param {string} directory
 * @param {(keyof typeof ENTRY_POINTS)[]} programs
 */
export async function bundle(directory, programs = ["cli", "web", "worker"]) {
  if (programs.includes("cli"))
    for (const name of await readdir(directory).catch(() => []))
      if (name.startsWith("cli-")) await rm(path.join(directory, name));
  await Promise.all(
    programs.map((program) =>
      build({
        absWorkingDir: path.dirname(import.meta.dirname),
        entryPoints: [{ in: ENTRY_POINTS[program], out: program }],
        outdir: directory,
        bundle: true,
        splitting: program === "cli",
        chunkNames: "cli-[name]-[hash]",
        // Each worker keeps its source in memory, at two bytes a character if one comment is not Latin-1. Names stay, for stacks.
        ...(program === "worker" && { minifyWhitespace: true, lineLimit: 200 }),
        platform: "node",
        format: "esm",
        target: "node20",
        external: ["next", "pg-native"],
        banner: { js: BANNER },
        logLevel: "silent",
      }),
    ),
  );
  if (programs.includes("cli")) await chmod(path.join(directory, "cli.js"), 0o755);
}
