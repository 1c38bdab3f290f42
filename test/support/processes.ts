import { runProgram } from "./run-program";

export interface ProcessEntry {
  pid: number;
  parent: number;
  command: string;
}

/** Zombies are left out: in a container nobody may be there to reap them. */
export async function livingProcesses(): Promise<ProcessEntry[]> {
  const table = await runProgram("ps", ["-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "args="]);
  return [...table.matchAll(/^\s*(\d+)\s+(\d+)\s+[^Z\s]\S*\s+(.*)$/gm)].map(([, pid, parent, command]) => ({
    pid: Number(pid),
    parent: Number(parent),
    command: command!.trim(),
  }));
}

export async function descendantsOf(ancestor: number): Promise<ProcessEntry[]> {
  const all = await livingProcesses();
  const below = (pid: number): ProcessEntry[] =>
    all.filter((each) => each.parent === pid).flatMap((child) => [child, ...below(child.pid)]);
  return below(ancestor);
}

export async function survivorsOf(processes: ProcessEntry[]): Promise<ProcessEntry[]> {
  const pids = new Set(processes.map(({ pid }) => pid));
  return (await livingProcesses()).filter(({ pid }) => pids.has(pid));
}
