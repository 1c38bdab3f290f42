/** Takes out of our publications the tables that are no longer exports, and those whose writes they would break. */
import { listTables } from "../../catalog/tables";
import type { TableSummary } from "../../catalog/types";
import { messageOf } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { alterPublication, readPublished, type Published } from "../../upstream/publications";
import type { Session } from "../session";

const RETRY_MS = 1000;
const IDLE_MS = 3_600_000;

function findStrays(session: Session, tables: readonly TableSummary[], published: Published): [string, TableSummary][] {
  if (!session.ownsPublications) return [];
  const strays = session.publications.flatMap((publication, place) =>
    tables
      .filter(({ oid }) => published.tables[place]?.has(oid))
      .filter(({ oid, identity }) => !session.ledger.exportOf(oid) || (place > 0 && identity === "none"))
      .map((table): [string, TableSummary] => [publication, table]),
  );
  // The publication of updates first: until a table with no key has left it, the upstream's updates fail.
  return strays.reverse();
}

export function hasStrayMembers(session: Session, tables: readonly TableSummary[], published: Published): boolean {
  return findStrays(session, tables, published).length > 0;
}

/** Gives why some could not be removed. */
async function removeStrays(session: Session, primary: Connection): Promise<string[]> {
  const failures: string[] = [];
  const strays = findStrays(session, await listTables(primary), await readPublished(primary, session.publications));
  for (const [publication, table] of strays) {
    if (table.identity !== "none" && session.ledger.exportOf(table.oid)) continue;
    await alterPublication(primary, publication, "DROP", [table]).catch((error: unknown) =>
      failures.push(`${table.sqlName}: ${messageOf(error)}`),
    );
  }
  return failures;
}

export async function keepPublications(session: Session): Promise<never> {
  const { servers, signal, worker } = session;
  const code = "unpublish_failed";
  for (;;) {
    await session.publicationUpkeep.wait(worker.warnings.has(code) ? RETRY_MS : IDLE_MS, signal);
    if (!session.ownsPublications) continue;
    const [failure] = await servers.primaries
      .use(signal, (primary) => removeStrays(session, primary))
      .catch((error: unknown) => [messageOf(error)]);
    signal.throwIfAborted();
    if (failure === undefined) worker.warnings.delete(code);
    else
      worker.warnings.set(code, {
        code,
        message: `A table could not be taken out of the source's publications (${failure}).`,
        hint: "Tidemark tries again by itself.",
      });
  }
}
