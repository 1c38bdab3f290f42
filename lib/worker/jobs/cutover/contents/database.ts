/** The database's own settings and grants. They could disturb replication, so before the seal they are only tried. */
import { isRefusingWrites } from "../../../../destination/write-refusal";
import { someNames } from "../../../../domain/format";
import type { DatabaseProperties, NotCarried } from "../../../../domain/jobs/cutover";
import type { Connection } from "../../../../postgres/connection";
import { READ_ONLY } from "../../../../postgres/read-only";
import { readDatabaseProperties } from "../../../../upstream/cutover/contents";
import { planDatabase, type DatabaseChange, type DatabasePlan } from "./database-plan";
import { inTransaction, missingRole, readRoles, refusalOf } from "./sides";

/** A revocation takes along the grants that were passed on, and a second round gives back those that are wanted. */
const ROUNDS = 2;

function subjectsOf(changes: readonly DatabaseChange[]): string {
  return someNames([...new Set(changes.map(({ subject }) => subject))]);
}

export async function carryDatabase(
  destination: Connection,
  upstream: DatabaseProperties,
  commits: boolean,
): Promise<NotCarried[]> {
  const roles = await readRoles(destination);
  // Tidemark's own read-only setting is lifted last, once all else is in place.
  const isRefusing = await isRefusingWrites(destination);
  const plan = async (): Promise<DatabasePlan> => {
    const present = await readDatabaseProperties(destination);
    const settings = present.settings.filter(({ role, name }) => !(isRefusing && role === null && name === READ_ONLY));
    return planDatabase(upstream, { ...present, settings }, roles);
  };
  const { changes, missingRoles } = await plan();
  const reasons = new Map<string, string | undefined>();
  // What is left is read again, since a GRANT or REVOKE without the right to it only warns.
  const left = await inTransaction(destination, commits, async () => {
    let open = changes;
    for (let round = 0; round < ROUNDS && open.length > 0; round++) {
      for (const { sql, isUsersToRun } of open)
        reasons.set(
          sql,
          isUsersToRun
            ? "a library that is not installed would refuse every session"
            : (await refusalOf(destination, () => destination.execute(sql)))?.message,
        );
      open = (await plan()).changes;
    }
    return open;
  });

  const items = missingRoles.map((role) => missingRole(role, "its settings and grants on the database"));
  const refuse = (code: DatabaseChange["code"], what: string): void => {
    const some = left.filter((change) => change.code === code);
    const reason = some.map(({ sql }) => reasons.get(sql)).find(Boolean) ?? "only the database's owner may";
    const message = `${what} differ, and Tidemark cannot change them (${reason}): ${subjectsOf(some)}.`;
    if (some.length > 0) items.push({ code, message, sql: some.map(({ sql }) => sql).join("\n") });
  };
  refuse("database_settings", "Settings on the database");
  refuse("database_grants", "Privileges on the database");
  const replaced = changes.filter(({ sql, undo }) => undo && !left.some((change) => change.sql === sql));
  if (replaced.length > 0)
    items.push({
      code: "database_overruled",
      message: `The cutover takes back what only the destination's database has: ${subjectsOf(replaced)}. To keep it, run the SQL afterwards.`,
      sql: replaced.map(({ undo }) => undo).join("\n"),
      blocks: false,
    });
  return items;
}
