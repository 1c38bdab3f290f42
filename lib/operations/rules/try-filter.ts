import { randomUUID } from "node:crypto";
import { messageOf, Refusal } from "../../domain/problem";
import { SINCE, supports } from "../../postgres/features";
import { quoteIdentifier } from "../../postgres/quote";
import { sqlStateOf } from "../../postgres/sqlstate";
import { readIdentityLimits } from "../../schema/read/identity-limits";
import type { TableSummary } from "../../schema/read/types";
import { addFiltered, readFilterAmong } from "../../upstream/publishing/row-filters";
import type { Server } from "../sources/connections/request-connections";

export interface TriedFilter {
  /** As the server prints it. */
  sql: string;
  columns: string[];
}

export function filterRefused(message: string, hint: string): Refusal {
  return new Refusal(422, { code: "row_filter", message, hint });
}

/** Has the server judge a filter, in a publication that is never committed. */
export async function tryFilter(
  { connection, version }: Server,
  table: TableSummary,
  where: string,
): Promise<TriedFilter> {
  if (!supports(connection.major, "publicationFilters"))
    throw filterRefused(
      `The rule for ${table.sqlName} has a where, which takes PostgreSQL ${SINCE.publicationFilters} or later. The upstream is ${version}.`,
      "Take it off the rule, and filter with a view in the destination.",
    );
  const name = `tidemark_trial_${randomUUID()}`;
  try {
    await connection.execute(
      `BEGIN READ WRITE; CREATE PUBLICATION ${quoteIdentifier(name)} WITH (publish = 'insert', publish_via_partition_root = true)`,
    );
    await addFiltered(connection, name, table, where);
    const [limits] = await readIdentityLimits(connection, [table.oid]);
    const columns = limits?.publications.find((one) => one.name === name)?.filterColumns ?? [];
    return { sql: await readFilterAmong(connection, [name], table.oid), columns };
  } catch (error) {
    const state = sqlStateOf(error) ?? "";
    if (state === "42501")
      throw filterRefused(
        `The where for ${table.sqlName} cannot be tried yet: ${messageOf(error)}.`,
        "The role must own the table, and may create publications in its database.",
      );
    if (!/^(0A|22|3F|42|54)/.test(state)) throw error;
    throw filterRefused(
      `PostgreSQL rejects the where for ${table.sqlName}: ${messageOf(error)}.`,
      "A filter may use the table's plain columns, and built-in types, operators and functions whose results never change. So it cannot use now(), a subquery or an enum.",
    );
  } finally {
    await connection.rollback();
  }
}
