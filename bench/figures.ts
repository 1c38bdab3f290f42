import type { Peer } from "./peers";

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

  async addUsage(peer: Peer): Promise<void> {
    const usage = await peer.usage();
    if (!usage) return;
    this.add("worker's CPU", usage.cpuSeconds, "s");
    this.add("worker's peak memory", usage.peakMegabytes, "MB");
  }

  /** Medians, each with its least and greatest reading. */
  toString(): string {
    const median = (label: string): number => percentile(this.readings.get(label)?.values ?? [], 0.5);
    const lines = [...this.readings].map(([label, { unit, values }]) => {
      const spread = values.length > 1 ? ` (${round(Math.min(...values))} to ${round(Math.max(...values))})` : "";
      return `  ${label.padEnd(48)}${round(median(label))} ${unit}${spread}`;
    });
    const ratio = median("native") / median("Tidemark");
    if (!Number.isNaN(ratio)) lines.push(`  ${"Tidemark's speed over native's".padEnd(48)}${round(ratio)} times`);
    return [this.title, ...lines].join("\n");
  }
}
