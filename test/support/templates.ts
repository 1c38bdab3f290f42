/**
 * Copying a cluster takes a tenth of the work of initdb. A copy keeps the system identifier, by which Tidemark tells
 * servers apart, so no template is used twice in a test file: a file's nth server is a copy of the nth template.
 */
import path from "node:path";
import { Cluster } from "../../lib/cluster/cluster";
import { runAsServerUser } from "../../lib/cluster/programs";
import { cachedForRun } from "./run-cache";

const OPTIONS = { superuser: "postgres", disposable: true };

/** By the directory of the programs. */
const usedCounts = new Map<string, number>();

/** Only for when no server made so far will meet a later one. */
export function reuseTemplates(): void {
  usedCounts.clear();
}

export async function initializeFromTemplate(cluster: Cluster): Promise<void> {
  const { binaries, logFile, port } = cluster;
  const number = (usedCounts.get(binaries.directory) ?? 0) + 1;
  usedCounts.set(binaries.directory, number);
  const template = await cachedForRun(`${encodeURIComponent(binaries.directory)}-${number}`, (directory) =>
    new Cluster({ binaries, logFile, port, directory: path.join(directory, "data") }).initialize(OPTIONS),
  );
  if (template) await runAsServerUser("cp", ["-a", path.join(template, "data"), cluster.directory]);
  else await cluster.initialize(OPTIONS);
}
