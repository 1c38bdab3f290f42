import { ensureProgram, findProgram } from "./debian.mjs";

/** It draws no window around the page, and so takes half the processor time of a whole browser. */
const HEADLESS_SHELL = "chromium-headless-shell";
const BROWSERS = [HEADLESS_SHELL, "chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];

/** Gives the browser's path. Root installs the system's package if there is none. */
export async function ensureChromium() {
  return process.env.TIDEMARK_CHROMIUM || (findProgram(...BROWSERS) ?? ensureProgram(HEADLESS_SHELL, HEADLESS_SHELL));
}
