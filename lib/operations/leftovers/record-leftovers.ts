import { formatCount } from "../../domain/format";
import { ProblemError } from "../../domain/problem";
import { insertLeftovers, type NewLeftover } from "../../store/leftovers/leftovers";
import { unsealDefinition, type ConnectionUrls, type SourceRow } from "../../store/sources/sources";
import type { Database, Store } from "../../store/store";
import { tracesOf } from "./traces";

/** Thousands of tables may each have kept a replica identity. */
const ITEMS_MAX = 100;

/** Null where the secret key is not the one that sealed them. */
function urlsOf(store: Store, source: SourceRow): ConnectionUrls | null {
  try {
    return unsealDefinition(store, source);
  } catch (error) {
    if (error instanceof ProblemError) return null;
    throw error;
  }
}

/**
 * Keeps on show what a removal has `left`. What can be looked for gets an entry of its own, and the rest share one.
 * `source` is as it was before, with the addresses of the servers that it has left.
 */
export async function recordLeftovers(
  store: Store,
  db: Database,
  source: SourceRow,
  left: readonly string[],
): Promise<void> {
  const { name: sourceName } = source;
  const urls = urlsOf(store, source);
  const traced = tracesOf(source).flatMap(({ label, side, trace }): NewLeftover[] => {
    const [items, url] = [left.filter((item) => item.startsWith(`${label} (`)), urls?.[`${side}_url`]];
    if (items.length === 0 || !url) return [];
    return [{ sourceName, items, trace: { ...trace, sealedUrl: store.secrets.seal(url, sourceName) } }];
  });
  const rest = left.filter((item) => !traced.some(({ items }) => items.includes(item)));
  const more = rest.length > ITEMS_MAX ? [`and ${formatCount(rest.length - ITEMS_MAX)} more`] : [];
  await insertLeftovers(db, [
    ...traced,
    ...(rest.length > 0 ? [{ sourceName, items: [...rest.slice(0, ITEMS_MAX), ...more] }] : []),
  ]);
}
