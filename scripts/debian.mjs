import { existsSync } from "node:fs";
import path from "node:path";
import { ROOT, run, StepFailure } from "./run.mjs";

/** Servers are installed here, which an ordinary user's PATH leaves out. */
const SYSTEM_DIRECTORIES = ["/usr/sbin", "/sbin"];
const LOCK = "/run/lock/tidemark-apt.lock";
const LOCK_WAIT_SECONDS = 900;

/**
 * Gives the path of the first of `names` that is installed.
 * @param {...string} names
 * @returns {string | undefined}
 */
export function findProgram(...names) {
  const directories = [...(process.env.PATH ?? "").split(path.delimiter), ...SYSTEM_DIRECTORIES];
  return names.flatMap((name) => directories.map((each) => path.join(each, name))).find(existsSync);
}

/**
 * Gives a program's path. Root installs Debian's package if the program is missing, and starts none of its services.
 * Several processes may call this at once.
 * @param {string} name
 * @param {string} debianPackage
 * @returns {Promise<string>}
 */
export async function ensureProgram(name, debianPackage) {
  const canInstall = process.getuid?.() === 0 && findProgram("apt-get") !== undefined;
  const underLock = ["--wait", String(LOCK_WAIT_SECONDS), LOCK];
  if (canInstall && !findProgram(name)) {
    console.error(`Installing ${debianPackage}`);
    await run("flock", [...underLock, "sh", path.join(ROOT, "scripts/apt-install.sh"), debianPackage]);
  } else if (canInstall && existsSync(LOCK)) {
    // Another process may have unpacked the program, and not yet its libraries.
    await run("flock", [...underLock, "true"]);
  }
  const program = findProgram(name);
  if (program) return program;
  throw new StepFailure(
    canInstall
      ? `The package ${debianPackage} is installed, but ${name} is not on PATH.`
      : `The tests need ${name}, and install it only as root on a system with apt-get. ` +
          `Install it yourself: "sudo apt-get install ${debianPackage}", or your system's equivalent.`,
  );
}
