import type { Definition } from "../../domain/source/definition";
import type { PreflightCheck } from "../../domain/views/view";
import { quoteIdentifiers } from "../../postgres/quote";
import { readDescendants } from "../../rules/facts";
import { decideIdentity } from "../../schema/read/identity";
import { obstacleToFull, readIdentityLimits } from "../../schema/read/identity-limits";
import type { TableSummary } from "../../schema/read/types";
import { filterRefused, tryFilter } from "../rules/try-filter";
import type { Server } from "../sources/connections/request-connections";
import { namesOf } from "../wording";
import { check } from "./check";

/** Throws unless the filter works, and can make no write fail. */
export async function checkRowFilter(
  publisher: Server | null,
  table: TableSummary,
  where: string,
  { publication, keyless_tables }: Pick<Definition, "publication" | "keyless_tables">,
): Promise<PreflightCheck[]> {
  if (publication !== null)
    throw filterRefused(
      `The rule for ${table.sqlName} has a where, but a source with a publication of its own alters nothing upstream.`,
      "Put the filter in that publication, or let Tidemark make its own.",
    );
  if (!publisher) return [];
  const { connection } = publisher;
  const { columns } = await tryFilter(publisher, table, where);
  const family = await readIdentityLimits(connection, await readDescendants(connection, table.oid));
  const needingFull = family.filter(({ oid, facts }) => {
    const { identity, keyColumns } = decideIdentity(facts, connection.major);
    return (
      !(table.partitioned && oid === table.oid) &&
      identity === "key" &&
      columns.some((name) => !keyColumns.includes(name))
    );
  });
  for (const one of needingFull) {
    const obstacle = keyless_tables === "append_only" ? 'keyless_tables is "append_only"' : obstacleToFull(one);
    if (obstacle)
      throw filterRefused(
        `The where for ${one.sqlName} reads a column outside its key. PostgreSQL would refuse its updates and deletes unless it had REPLICA IDENTITY FULL, which it cannot be given: ${obstacle}.`,
        "Filter by columns of the key alone, or remove that cause.",
      );
  }
  const full = ` ${namesOf(needingFull)} will be given REPLICA IDENTITY FULL, so each update and delete will log the whole old row.`;
  const fixed = ` While it is in force, PostgreSQL forbids dropping or retyping ${quoteIdentifiers(columns)} upstream.`;
  const message = `PostgreSQL takes the where for ${table.sqlName}.${columns.length > 0 ? fixed : ""}${needingFull.length > 0 ? full : ""}`;
  return [{ ...check("row_filter", message), notable: true }];
}
