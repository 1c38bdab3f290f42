const ITEMS_SHOWN = 8;

/** Keeps a message readable when thousands of tables share a problem. */
export function listOf(items: readonly string[]): string {
  const shown = items.slice(0, ITEMS_SHOWN).join(", ");
  return items.length > ITEMS_SHOWN ? `${shown} and ${items.length - ITEMS_SHOWN} more` : shown;
}

export function namesOf(tables: readonly { sqlName: string }[]): string {
  return listOf(tables.map(({ sqlName }) => sqlName));
}
