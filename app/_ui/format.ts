const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function formatCount(count: number): string {
  return Math.round(count).toLocaleString("en");
}

export function formatCompact(count: number): string {
  return compact.format(count);
}

/** `countOf(2, "table")` is "2 tables". */
export function countOf(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatBytes(bytes: number): string {
  const power = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const amount = bytes / 1024 ** power;
  return `${power === 0 || amount >= 100 ? formatCount(amount) : threeDigits.format(amount)} ${BYTE_UNITS[power] ?? ""}`;
}

export function formatSeconds(seconds: number): string {
  if (seconds < 0.0005) return "0 s";
  if (seconds < 0.9995) return `${formatCount(seconds * 1000)} ms`;
  const [unitSeconds, unit] =
    seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "min"] : seconds < 172_800 ? [3600, "h"] : [86_400, "d"];
  return `${threeDigits.format(Math.round((seconds / unitSeconds) * 10) / 10)} ${unit}`;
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
