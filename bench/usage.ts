import { readFile } from "node:fs/promises";
import { descendantsOf } from "../test/support/processes";

export interface Usage {
  cpuSeconds: number;
  peakMegabytes: number;
}

const TICKS_PER_SECOND = 100;

/** A process's totals since its start. Null where there is no Linux /proc. */
export async function readUsage(pid: number): Promise<Usage | null> {
  if (process.platform !== "linux") return null;
  const [stat, status] = await Promise.all([
    readFile(`/proc/${pid}/stat`, "utf8"),
    readFile(`/proc/${pid}/status`, "utf8"),
  ]);
  const [userTicks, systemTicks] = stat
    .slice(stat.lastIndexOf(")") + 2)
    .split(" ")
    .slice(11, 13)
    .map(Number);
  return {
    cpuSeconds: ((userTicks ?? NaN) + (systemTicks ?? NaN)) / TICKS_PER_SECOND,
    peakMegabytes: (Number(/^VmHWM:\s+(\d+)/m.exec(status)?.[1]) * 1024) / 1e6,
  };
}

/** Of a process and all below it, those that have ended included. */
export async function readTreeCpuSeconds(root: number): Promise<number> {
  if (process.platform !== "linux") return NaN;
  const pids = [root, ...(await descendantsOf(root)).map(({ pid }) => pid)];
  const stats = await Promise.all(pids.map((pid) => readFile(`/proc/${pid}/stat`, "utf8").catch(() => ")")));
  const ticks = stats.flatMap((stat) =>
    stat
      .slice(stat.lastIndexOf(")") + 2)
      .split(" ")
      .slice(11, 15),
  );
  return ticks.reduce((sum, some) => sum + Number(some), 0) / TICKS_PER_SECOND;
}
