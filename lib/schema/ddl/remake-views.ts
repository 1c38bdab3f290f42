/** The steps by which a reader's view is dropped and made again, all in the caller's transaction. */
import { TableError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteName } from "../../postgres/quote";
import { SQLSTATE, databaseErrorOf } from "../../postgres/sqlstate";
import { PINNED_SURROUNDINGS, enterSql, leaveSql, readExpressionSettings } from "../../postgres/surroundings";
import type { DependentView, ViewDefinition } from "../read/views";
import { commentSql, grantSql } from "./access-ddl";
import { attempt, isRefusal, observerOf, runReadersDdl } from "./ddl-observer";
import { withoutDefaultGrants } from "./default-grants";
import { renameSql, temporaryName } from "./renames";

export type View = DependentView & ViewDefinition;

const GOES_ON = "The table then goes on by itself.";

function subjectOf(view: DependentView): string {
  return `${view.kind} ${quoteName(view)}`;
}

function inTheWay(view: DependentView, cause: string, remedy: string): TableError {
  const message = `The ${view.kind.toLowerCase()} ${quoteName(view)} is in the way of the table's change, and ${cause}.`;
  return new TableError({ code: "cannot_reshape", message, hint: `${remedy} ${GOES_ON}` });
}

export function notPermitted(view: DependentView): TableError {
  return inTheWay(
    view,
    `Tidemark's role may not drop it and give it back to its owner ${quoteIdentifier(view.owner)}`,
    `Drop the view, or run in the destination: ${view.missingGrants.join("; ")};`,
  );
}

/** The server's error is not kept as the cause: it would pass for one about the table or its rows. */
function explain(view: DependentView, verb: string, error: unknown): never {
  const refusal = databaseErrorOf(error);
  // Class 21 is a subquery that gave several rows.
  if (!refusal || !(refusal.code?.startsWith("21") || isRefusal(error))) throw error;
  if (refusal.code === SQLSTATE.dependentObjects)
    throw inTheWay(
      view,
      `cannot be ${verb}: ${refusal.detail?.replaceAll("\n", "; ") ?? refusal.message}`,
      "Drop what depends on the view in the destination, and make it again afterwards.",
    );
  throw inTheWay(
    view,
    `cannot be ${verb}: ${refusal.message}`,
    refusal.code === SQLSTATE.insufficientPrivilege
      ? "Grant that to the view's owner in the destination, or drop the view."
      : "Drop the view in the destination, or define it so that it fits the table before and after the change.",
  );
}

async function run(
  destination: Connection,
  view: View,
  verb: string,
  statements: readonly string[],
  scriptOf = (sql: string): string => sql,
): Promise<void> {
  const enter = enterSql({ ...PINNED_SURROUNDINGS, schemas: view.operatorSchemas });
  const script = scriptOf([enter, ...statements, leaveSql()].join(";\n"));
  await runReadersDdl(destination, statements, script).catch((error: unknown) => explain(view, verb, error));
}

/** Nobody redefines it from here on. LOCK would also lock its tables, and is refused for a materialized one. */
export async function lockView(destination: Connection, view: DependentView): Promise<void> {
  // A rename also writes its row of the catalog, for which a REVOKE, that takes no lock, must then wait.
  const passing = { schema: view.schema, name: temporaryName("view", view.oid) };
  await attempt(
    destination,
    [...renameSql(view.kind, view, passing), ...renameSql(view.kind, passing, view)].join(";"),
  );
}

/** A rule may use a view that is stacked on its own. */
export function dropRules(destination: Connection, view: View): Promise<void> {
  const statements = view.rules.map((rule) => `DROP RULE ${quoteIdentifier(rule)} ON ${quoteName(view)}`);
  return run(destination, view, "dropped", statements);
}

export function dropView(destination: Connection, view: View): Promise<void> {
  return run(destination, view, "dropped", [`DROP ${subjectOf(view)}`]);
}

/** Whatever the source's `default_privileges`, it gets only the grants that it had. */
export async function createView(destination: Connection, view: View): Promise<void> {
  const create = `CREATE ${subjectOf(view)} ${view.clause}${view.kind === "VIEW" ? "" : " WITH NO DATA"}`;
  await run(destination, view, "defined again", [create], (sql) => withoutDefaultGrants(destination, sql));
  if (!view.isOwnedByUs)
    await run(destination, view, "given back", [`ALTER ${subjectOf(view)} OWNER TO ${quoteIdentifier(view.owner)}`]);
}

/** Once all views exist. */
export function completeView(destination: Connection, view: View): Promise<void> {
  return run(destination, view, "defined again", [
    ...view.attachments,
    ...view.comments.map((comment) => commentSql(view.kind, view, comment)),
    ...view.grants.map((grant) => grantSql(view, grant)),
  ]);
}

/** Gives the values that they had. */
async function setLocally(destination: Connection, settings: Record<string, string>): Promise<Record<string, string>> {
  const rows = await destination.rows<{ key: string; former: string }>(
    `SELECT key, pg_catalog.current_setting(key) AS former, pg_catalog.set_config(key, value, true)
     FROM pg_catalog.json_each_text($1)`,
    [JSON.stringify(settings)],
  );
  return Object.fromEntries(rows.map(({ key, former }) => [key, former]));
}

/** As a reader's own REFRESH would: with the owner's rights, under row security and the destination database's settings. */
export async function populateView(destination: Connection, view: View): Promise<void> {
  if (!view.isPopulated) return;
  const observer = observerOf(destination);
  const statements = [`REFRESH ${subjectOf(view)}`, `ANALYZE ${quoteName(view)}`];
  if (!observer?.rehearsal) {
    const pinned = await setLocally(destination, {
      ...(await readExpressionSettings(destination)),
      row_security: "on",
    });
    await destination.execute(statements.join(";")).catch((error: unknown) => explain(view, "populated again", error));
    await setLocally(destination, pinned);
  }
  observer?.ran(statements);
}

/** Last, since the other steps take these privileges. */
export function renouncePrivileges(destination: Connection, view: View): Promise<void> {
  const revoke = `REVOKE ${view.renounced.join(", ")} ON ${quoteName(view)} FROM ${quoteIdentifier(view.owner)}`;
  return run(destination, view, "defined again", view.renounced.length > 0 ? [revoke] : []);
}
