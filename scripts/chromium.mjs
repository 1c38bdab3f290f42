import { ensureProgram, findProgram } from "./debian.mjs";

const BROWSERS = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];

/** Gives the browser's path. Root installs the system's package if there is none. */
export async function ensureChromium() {
  return process.env.TIDEMARK_CHROMIUM || (findProgram(...BROWSERS) ?? ensureProgram("chromium", "chromium"));
}
