import path from "node:path";
import { ensureCondaPackage } from "../../lib/cluster/conda";

/** The path of a program from conda-forge, which is installed on first use. */
export async function condaProgram(program: string, condaPackage: string, version: string): Promise<string> {
  const directory = await ensureCondaPackage(condaPackage, version, console.error);
  if (!directory)
    throw new Error(`This test installs ${condaPackage} ${version} through micromamba: put that on PATH.`);
  return path.join(directory, program);
}
