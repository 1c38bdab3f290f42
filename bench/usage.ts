import { readFile } from "node:fs/promises";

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
