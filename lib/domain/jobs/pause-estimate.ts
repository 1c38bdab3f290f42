import { formatSeconds } from "../format";
import type { PauseEstimate } from "./cutover";

/** What a pause takes with one small table, on two cores. */
const LEAST: PauseEstimate["parts"][number] = { cause: "stopping the writers and draining", seconds: 0.2 };
const NAMED_MAX = 3;

const rounded = (seconds: number): number => Math.round(seconds * 100) / 100;

/** A cause that is timed again keeps its newest time. One that cannot be timed comes first, since it may be the longest. */
export function withPausePart(estimate: PauseEstimate | null, cause: string, seconds: number | null): PauseEstimate {
  const parts = [
    ...(estimate?.parts ?? [LEAST]).filter((part) => part.cause !== cause),
    { cause, seconds: seconds === null ? null : rounded(seconds) },
  ].sort((a, b) => (b.seconds ?? Number.MAX_VALUE) - (a.seconds ?? Number.MAX_VALUE));
  return { seconds: rounded(parts.reduce((sum, part) => sum + (part.seconds ?? 0), 0)), parts };
}

export function describePauseEstimate({ seconds, parts }: PauseEstimate): string {
  const untimed = parts.flatMap((part) => (part.seconds === null ? part.cause : []));
  const longest = parts
    .flatMap((part) => (part.seconds ? `${part.cause} (${formatSeconds(part.seconds)})` : []))
    .slice(0, NAMED_MAX);
  const more = untimed.length > 0 ? ` These come on top: ${untimed.join(", ")}.` : "";
  return `The pause would take about ${formatSeconds(seconds)}, mostly for ${longest.join(", ")}.${more}`;
}
