import type { TableSelection } from "../../domain/definition";
import type { PreflightCheck } from "../../domain/view";
import { quoteIdentifier } from "../../postgres/quote";
import type { Server } from "../support/servers";
import type { UpstreamTables } from "../support/upstream-tables";
import { listOf } from "../support/wording";
import { check, failed, writableSide } from "./check";

const OPERATIONS = ["insert", "update", "delete", "truncate"] as const;

/** Checks a publication of the user's own, which Tidemark uses as it is. */
export function checkPublication(
  upstream: Server,
  name: string,
  tables: UpstreamTables,
  selection: TableSelection,
): PreflightCheck[] {
  const { publication } = tables;
  const on = writableSide(upstream);
  const sqlName = quoteIdentifier(name);
  const listed = Array.isArray(selection) ? selection : [];
  if (!publication)
    return [
      failed("publication", {
        message: `The upstream's database has no publication ${sqlName}.`,
        fix:
          listed.length > 0
            ? {
                on,
                sql: [`CREATE PUBLICATION ${sqlName} FOR TABLE ${listed.map((table) => `ONLY ${table}`).join(", ")};`],
              }
            : "Check its name in pg_publication, or leave publication out so that Tidemark makes its own.",
      }),
    ];

  const omitted = OPERATIONS.filter((operation) => !publication[operation]);
  const unpublished = listed.filter((table) => tables.meantBy(table).length === 0);
  const candidates = new Set(tables.candidates.map((table) => table.sqlName));
  const viaRoot = unpublished.filter((table) => tables.find(table)?.ancestors.some((up) => candidates.has(up.sqlName)));
  return [
    check("publication", `The publication ${sqlName} exists.`),
    check(
      "publication_operations",
      "It publishes inserts, updates, deletes and truncates.",
      omitted.length > 0 && {
        level: "warning",
        message: `The publication does not publish ${omitted.join(", ")}, so the destination will differ after those. Before it publishes updates or deletes, each of its tables needs a replica identity.`,
        fix: { on, sql: [`ALTER PUBLICATION ${sqlName} SET (publish = '${OPERATIONS.join(", ")}');`] },
      },
    ),
    check(
      "not_published",
      "It has every table that is chosen.",
      viaRoot.length > 0
        ? {
            message: `The publication sends the changes of ${listOf(viaRoot)} under the name of a partitioned table.`,
            fix: "Choose that partitioned table instead.",
          }
        : unpublished.length > 0 && {
            message: `The publication does not have ${listOf(unpublished)}.`,
            fix: { on, sql: unpublished.map((table) => `ALTER PUBLICATION ${sqlName} ADD TABLE ONLY ${table};`) },
          },
    ),
  ];
}
