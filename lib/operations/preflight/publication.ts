import type { PreflightCheck } from "../../domain/views/view";
import { supports } from "../../postgres/features";
import { quoteIdentifier } from "../../postgres/quote";
import type { Publication, TableSummary } from "../../schema/read/types";
import type { Server } from "../sources/connections/request-connections";
import { namesOf } from "../wording";
import { alterTables, check, failed, writableSide, type Finding } from "./check";
import { IDENTITY_IN_WORDS, planIdentities, type PublicationChange } from "./identities";
import type { Outlook } from "./outlook";

const OPERATIONS = ["insert", "update", "delete", "truncate"] as const;
const LATER_TABLES = "A table or partition that joins it later needs a replica identity too, or its updates will fail.";

/** Checks a publication of the user's own, which Tidemark uses as it is. Other fixes make the tables `logged`. */
export async function checkPublication(
  upstream: Server,
  publication: Publication | null,
  { unpublished, hidden, change }: Outlook & { change: PublicationChange },
  logged: readonly TableSummary[],
): Promise<PreflightCheck[]> {
  const sqlName = quoteIdentifier(change.name);
  const list = unpublished.map((table) => `ONLY ${table.sqlName}`);
  const unloggable = unpublished.filter((table) => table.unlogged && !logged.includes(table));
  const adding = async (message: string, sql: string[]): Promise<Finding> =>
    unloggable.length > 0
      ? { message, fix: `Only logged tables can be published. See to ${namesOf(unloggable)}, and check again.` }
      : afterIdentities(upstream, { message, sql, tables: unpublished, change });

  if (!publication) {
    const message = `The upstream's database has no publication ${sqlName}.`;
    // Otherwise a generated column makes updates fail under REPLICA IDENTITY FULL.
    const options = supports(upstream.connection.major, "publishedGeneratedColumns")
      ? " WITH (publish_generated_columns = stored)"
      : "";
    const fix = "Check its name in pg_publication, or leave publication out so that Tidemark makes its own.";
    const create = `CREATE PUBLICATION ${sqlName} FOR TABLE ${list.join(", ")}${options};`;
    return [failed("publication", list.length > 0 ? await adding(message, [create]) : { message, fix })];
  }

  const lacking = `The publication does not have ${namesOf(unpublished)}.`;
  const omitted = OPERATIONS.filter((operation) => !publication[operation]);
  return [
    check("publication", `The publication ${sqlName} exists.`),
    check(
      "publication_operations",
      "It publishes inserts, updates, deletes and truncates.",
      omitted.length > 0 && {
        level: "warning",
        ...(await afterIdentities(upstream, {
          message: `The publication does not publish ${omitted.join(", ")}, so the destination will differ after those. Leave it so if that is meant, as for an archive: a change reaches all of its subscribers.`,
          sql: [`ALTER PUBLICATION ${sqlName} SET (publish = '${OPERATIONS.join(", ")}');`],
          tables: [...publication.tables, ...unpublished, ...logged],
          change: { ...change, publishesUpdatesOrDeletes: true },
        })),
      },
    ),
    check(
      "not_published",
      "It has every table that is chosen.",
      hidden.length > 0
        ? {
            message: `The publication sends the changes of ${namesOf(hidden)} under the name of a partitioned table.`,
            fix: "Choose that partitioned table instead.",
          }
        : unpublished.length > 0 &&
            (publication.allTables
              ? { message: lacking, fix: "Take each out of the publication's EXCEPT list, or do not choose it." }
              : await adding(
                  lacking,
                  list.map((table) => `ALTER PUBLICATION ${sqlName} ADD TABLE ${table};`),
                )),
    ),
  ];
}

interface Step {
  message: string;
  sql: readonly string[];
  /** Those whose updates the statements have published. */
  tables: readonly { oid: number }[];
  change: PublicationChange;
}

/** Puts before the statements those that keep the tables writable, or gives words where there are none. */
async function afterIdentities(upstream: Server, { message, sql, tables, change }: Step): Promise<Finding> {
  const oids = tables.map(({ oid }) => oid);
  const identities = await planIdentities(upstream.connection, oids, change);
  if (identities.unmendable.length > 0)
    return {
      message,
      fix: `Publishing the updates and deletes of ${namesOf(identities.unmendable)} would make them fail. First give each ${IDENTITY_IN_WORDS}, and check again. Or leave publication out, so that Tidemark makes its own.`,
    };
  const on = writableSide(upstream);
  if (identities.sql.length === 0) return { message, fix: { on, sql } };
  return {
    message: `${message} The fix first gives a replica identity to each table that has none. ${LATER_TABLES}`,
    fix: alterTables(on, [...identities.sql, ...sql]),
  };
}
