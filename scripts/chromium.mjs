import { existsSync } from "node:fs";
import path from "node:path";
import { run, StepFailure } from "./run.mjs";

const BROWSERS = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];

/** Gives the browser's path. Root installs the system's package if there is none. */
export async function ensureChromium() {
  const found = process.env.TIDEMARK_CHROMIUM || findOnPath(BROWSERS);
  if (found) return found;
  if (process.getuid?.() === 0 && findOnPath(["apt-get"])) {
    console.error("Installing Chromium");
    await run("apt-get", ["update", "--quiet"]);
    await run("apt-get", ["install", "--quiet", "--yes", "--no-install-recommends", "chromium"], {
      DEBIAN_FRONTEND: "noninteractive",
    });
  }
  const installed = findOnPath(BROWSERS);
  if (installed) return installed;
  throw new StepFailure(
    'The browser tests need Chromium. Install it ("sudo apt-get install chromium"), or set TIDEMARK_CHROMIUM to Chromium or Chrome.',
  );
}

/** @param {string[]} programs */
function findOnPath(programs) {
  const directories = (process.env.PATH ?? "").split(path.delimiter);
  return programs.flatMap((program) => directories.map((each) => path.join(each, program))).find(existsSync);
}
