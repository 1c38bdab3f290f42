/** What the cutover's form holds, and the request that it makes. No I/O. */
import type { Explained } from "@/app/_ui/inputs";
import type { CutoverRequest } from "@/lib/domain/jobs/cutover";

export type Way = "stop_writers" | "pgbouncer" | "stopped" | "upstream_lost";

export const WAYS: Record<Way, Explained> = {
  stop_writers: { title: "Stop the writers for me", effect: "Makes the upstream read-only and ends its sessions." },
  pgbouncer: {
    title: "Hold them in PgBouncer",
    effect: "Its clients wait, and then reach the destination. The upstream is made read-only.",
  },
  stopped: { title: "I stop them myself", effect: "The cutover is refused while writes go on." },
  upstream_lost: {
    title: "The upstream is lost",
    effect: "Goes on from what the destination has. Its last commits may be missing.",
  },
};

export interface CutoverForm {
  way: Way;
  /** Where one can be had. */
  wantsWayBack: boolean;
  /** Secrets: they live in the page's memory alone. */
  poolerUrls: string[];
  poolerDatabase: string;
  /** As typed. Blank is the default. */
  pauseSeconds: string;
}

export type FormFaults = Partial<Record<"poolerUrls" | "poolerDatabase" | "pauseSeconds", string>>;

/** A move that went through PgBouncer must not lose it unnoticed. The stored request lacks the URLs, so they are asked for again. */
export function formAfter(earlier: CutoverRequest | undefined): CutoverForm {
  return {
    way: earlier?.pgbouncer ? "pgbouncer" : "stop_writers",
    wantsWayBack: true,
    poolerUrls: earlier?.pgbouncer?.urls.map(() => "") ?? [""],
    poolerDatabase: earlier?.pgbouncer?.database ?? "",
    pauseSeconds: String(earlier?.pause_seconds_max ?? ""),
  };
}

export function faultsOf({ way, poolerUrls, poolerDatabase, pauseSeconds }: CutoverForm): FormFaults {
  const isPooled = way === "pgbouncer";
  const hasLimit = way !== "upstream_lost" && pauseSeconds.trim() !== "";
  const seconds = Number(pauseSeconds);
  return {
    ...(isPooled && poolerUrls.some((url) => !url.trim()) && { poolerUrls: "Give its connection string." }),
    ...(isPooled && !poolerDatabase.trim() && { poolerDatabase: "Give the name that clients connect to." }),
    ...(hasLimit && !(Number.isFinite(seconds) && seconds > 0) && { pauseSeconds: "Give a number above 0." }),
  };
}

export function requestOf(form: CutoverForm, hasWayBack: boolean): Partial<CutoverRequest> {
  const { way, poolerUrls, poolerDatabase, pauseSeconds } = form;
  if (way === "upstream_lost") return { upstream_lost: true };
  return {
    stop_writers: way !== "stopped",
    reverse: form.wantsWayBack && hasWayBack,
    ...(way === "pgbouncer" && { pgbouncer: { urls: poolerUrls, database: poolerDatabase.trim() } }),
    ...(pauseSeconds.trim() && { pause_seconds_max: Number(pauseSeconds) }),
  };
}
