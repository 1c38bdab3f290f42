import { formatCount } from "@/lib/domain/format";

export { countOf, formatBytes, formatCount, formatSeconds } from "@/lib/domain/format";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function formatCompact(count: number): string {
  return compact.format(count);
}

export function formatMoment(at: string | number): string {
  return new Date(at).toLocaleString("en", {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    hourCycle: "h23",
  });
}

/** `catching_up` reads "Catching up". */
export function labelOf(state: string): string {
  return state.charAt(0).toUpperCase() + state.slice(1).replaceAll("_", " ");
}

/** "a, b and c", or "a, b and 40 more". */
export function nameSome(names: readonly string[]): string {
  const shown = names.length > 3 ? [...names.slice(0, 2), `${formatCount(names.length - 2)} more`] : names;
  return new Intl.ListFormat("en-GB").format(shown);
}
