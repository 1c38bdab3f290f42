import { lstatSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ROOT, StepFailure } from "./run.mjs";

/** A symbolic link to the holder's process id, which is made and filled in one step. */
const LOCK = path.join(ROOT, ".setup-lock");
/** An older lock is taken over even if some process has its id. */
const HELD_MS_MAX = 20 * 60_000;
const POLL_MS = 250;

/**
 * Keeps two commands from installing or building in this checkout at once.
 * @param {() => Promise<void>} work
 */
export async function withSetupLock(work) {
  if (!tryToLock()) {
    console.error(`Waiting for another command that is setting up this checkout (${LOCK})`);
    while (!tryToLock()) await sleep(POLL_MS);
  }
  const release = () => {
    rmSync(LOCK, { force: true });
  };
  process.once("exit", release);
  try {
    await work();
  } finally {
    process.off("exit", release);
    release();
  }
}

function tryToLock() {
  try {
    symlinkSync(String(process.pid), LOCK);
    return true;
  } catch (error) {
    if (codeOf(error) !== "EEXIST")
      throw new StepFailure(`${ROOT} needs installing or building, and this user cannot write there: ${String(error)}`);
    if (isAbandoned()) rmSync(LOCK, { force: true });
    return false;
  }
}

function isAbandoned() {
  try {
    const holder = Number(readlinkSync(LOCK));
    // A container gives each of its starts the same process id.
    if (holder === process.pid || Date.now() - lstatSync(LOCK).mtimeMs > HELD_MS_MAX) return true;
    process.kill(holder, 0);
    return false;
  } catch (error) {
    return codeOf(error) === "ESRCH";
  }
}

/** @param {unknown} error */
function codeOf(error) {
  return error instanceof Error && "code" in error ? error.code : undefined;
}
