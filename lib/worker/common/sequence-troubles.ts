const NAMES_SHOWN_MAX = 5;

/** Why a sequence could not be followed, by upstream OID. */
export type Troubles = Map<number, { name: string; cause: string; error?: unknown }>;

export function describeTroubles(troubles: Troubles): string {
  const shown = [...troubles.values()].slice(0, NAMES_SHOWN_MAX).map(({ name, cause }) => `${name} (${cause})`);
  return `${shown.join(", ")}${troubles.size > shown.length ? ` and ${troubles.size - shown.length} more` : ""}`;
}
