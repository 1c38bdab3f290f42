import type { Peer } from "./peers";
import { secondsOf, type Stage } from "./stage";

export function percentile(values: readonly number[], fraction: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * fraction))] ?? NaN;
}

function round(value: number): string {
  return String(Number(value.toPrecision(3)));
}

/** The readings of one workload, by what they measure. */
export class Figures {
  private readonly readings = new Map<string, { unit: string; values: number[] }>();

  constructor(private readonly title: string) {}

  add(label: string, value: number, unit: string): void {
    const values = this.readings.get(label)?.values ?? [];
    this.readings.set(label, { unit, values: [...values, value] });
  }

  /** Times `work`, which starts the peer's worker, and notes what each process spent on it. */
  async time(stage: Stage, peer: Peer, work: () => Promise<unknown>): Promise<void> {
    await stage.settle();
    const before = await stage.cpuSeconds();
    this.add(peer.name, await secondsOf(work), "s");
    const [after, usage] = [await stage.cpuSeconds(), await peer.usage()];
    for (const side of ["upstream", "destination"] as const)
      this.add(`${peer.name}: CPU of the ${side}`, after[side] - before[side], "s");
    if (!usage) return;
    this.add(`${peer.name}: CPU of the worker, with its loading`, usage.cpuSeconds, "s");
    this.add(`${peer.name}: CPU of all its processes`, after.product - before.product, "s");
    this.add(`${peer.name}: worker's peak memory`, usage.peakMegabytes, "MB");
  }

  /** Medians, each with its least and greatest reading. */
  toString(): string {
    const median = (label: string): number => percentile(this.readings.get(label)?.values ?? [], 0.5);
    const lines = [...this.readings].map(([label, { unit, values }]) => {
      const spread = values.length > 1 ? ` (${round(Math.min(...values))} to ${round(Math.max(...values))})` : "";
      return `  ${label.padEnd(51)} ${round(median(label))} ${unit}${spread}`;
    });
    const ratio = median("native") / median("Tidemark");
    if (!Number.isNaN(ratio)) lines.push(`  ${"Tidemark's speed over native's".padEnd(52)}${round(ratio)} times`);
    return [this.title, ...lines].join("\n");
  }
}
