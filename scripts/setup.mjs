import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import { ROOT, run, StepFailure } from "./run.mjs";
import { withSetupLock } from "./setup-lock.mjs";

/**
 * @typedef {object} Part
 * @property {string} name
 * @property {string} stamp The file that holds the hash of the inputs last built from.
 * @property {string[]} inputs
 * @property {RegExp} ignored
 * @property {() => Promise<void>} build
 */

const SHARED_INPUTS = ["lib", "package.json", "package-lock.json", "tsconfig.json"];

/** @type {Part[]} */
const PARTS = [
  {
    name: "the command",
    stamp: "dist/.inputs",
    inputs: [...SHARED_INPUTS, "scripts/bundle.mjs"],
    ignored: /\.test\.ts$/,
    build: async () => {
      const { bundle } = await import("./bundle.mjs");
      await bundle(path.join(ROOT, "dist")).catch((/** @type {unknown} */ error) => {
        throw new StepFailure(String(error));
      });
      // Its helper process would otherwise last as long as the server does.
      await (await import("esbuild")).stop();
    },
  },
  {
    name: "the web pages",
    stamp: ".next/.inputs",
    inputs: [...SHARED_INPUTS, "app", "public", "next.config.ts", "postcss.config.mjs"],
    // The import rules keep these folders out of the pages' reach.
    ignored: /\.test\.tsx?$|^lib\/(cli|cluster|supervisor|worker)\//,
    build: () => run("next", ["build"], { NODE_ENV: "production" }),
  },
];

/** Installs the lockfile's packages, unless they are there. */
export async function ensureDependencies() {
  await ensure(dependenciesAreInstalled, async () => {
    console.error("Installing dependencies");
    // Our own `prepare` would wait for the lock that is held here. Under `npm pack` or `npm install --global`, npm's
    // settings reach us through the environment.
    const own = ["--ignore-scripts", "--global=false", "--dry-run=false"];
    await run("npm", ["ci", "--include=dev", "--include=optional", "--no-audit", "--no-fund", ...own]);
  });
}

/** Installs, and builds each part whose inputs have changed. */
export async function ensureBuild() {
  await ensureDependencies();
  for (const part of PARTS) {
    const stamp = path.join(ROOT, part.stamp);
    const isFresh = () => existsSync(stamp) && readFileSync(stamp, "utf8") === hashInputs(part);
    await ensure(isFresh, async () => {
      console.error(`Building ${part.name}`);
      // Taken first, so that an edit made during the build causes another.
      const hash = hashInputs(part);
      rmSync(stamp, { force: true });
      await part.build();
      writeFileSync(stamp, hash);
    });
  }
}

/**
 * Writes nothing when there is nothing to do, so a finished checkout may be read-only.
 * @param {() => boolean} isDone
 * @param {() => Promise<void>} work
 */
async function ensure(isDone, work) {
  if (isDone()) return;
  await withSetupLock(async () => {
    if (!isDone()) await work();
  });
}

/** Looks at the tree itself, so that packages put there by `npm install` count too. */
function dependenciesAreInstalled() {
  // npm writes this file last.
  if (!existsSync(path.join(ROOT, "node_modules/.package-lock.json"))) return false;
  const lockfile = /** @type {{ packages: Record<string, { version: string, optional?: boolean }> }} */ (
    readJson("package-lock.json")
  );
  return Object.entries(lockfile.packages).every(([folder, locked]) => {
    const manifest = path.join(folder, "package.json");
    if (!existsSync(path.join(ROOT, manifest))) return locked.optional === true;
    return /** @type {{ version?: string }} */ (readJson(manifest)).version?.replace(/^v/, "") === locked.version;
  });
}

/**
 * @param {string} file
 * @returns {unknown}
 */
function readJson(file) {
  return JSON.parse(readFileSync(path.join(ROOT, file), "utf8"));
}

/** @param {Part} part */
function hashInputs({ inputs, ignored }) {
  const hash = createHash("sha256");
  for (const file of inputs.flatMap(filesUnder).sort())
    if (!ignored.test(file)) hash.update(`\0${file}\0`).update(readFileSync(path.join(ROOT, file)));
  return hash.digest("hex");
}

/**
 * @param {string} name
 * @returns {string[]}
 */
function filesUnder(name) {
  const found = statSync(path.join(ROOT, name), { throwIfNoEntry: false });
  if (!found) return [];
  return found.isDirectory()
    ? readdirSync(path.join(ROOT, name)).flatMap((each) => filesUnder(`${name}/${each}`))
    : [name];
}
