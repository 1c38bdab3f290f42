import type { SourceRules } from "../../domain/source/rules";
import type { PreflightCheck } from "../../domain/views/view";
import { quoteIdentifier, quoteName } from "../../postgres/quote";
import { readNaming } from "../../rules/naming";
import { renameObject } from "../../rules/rename";
import { planPrerequisites } from "../../schema/ddl/prerequisite-plan";
import { readNeededObjects } from "../../schema/read/definition";
import type { Prerequisite } from "../../schema/read/definition-types";
import { TAKES_SUPERUSER_SQL } from "../../schema/read/objects";
import { FIRST_USER_OID } from "../../schema/read/sql";
import type { TableSummary } from "../../schema/read/types";
import type { Server } from "../sources/connections/request-connections";
import { listOf } from "../wording";
import { check, type Finding } from "./check";
import { USED_OBJECTS_SQL } from "./used-objects";

const USED_SQL = `${USED_OBJECTS_SQL}
  SELECT concat(class::regclass, ' ', id) AS address FROM used
  WHERE id >= ${String(FIRST_USER_OID)} AND class IN ('pg_opclass'::regclass, 'pg_proc'::regclass)
    AND (class = 'pg_opclass'::regclass OR (SELECT ${TAKES_SUPERUSER_SQL} FROM pg_proc WHERE oid = id))
    AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (class, id) AND deptype IN ('e', 'i'))
  ORDER BY 1`;

/** For a superuser. What the role could have made itself becomes the role's, so that it can follow later changes. */
function creationSql(object: Prerequisite, sqlRole: string): string[] {
  const { kind, schema, name, signature, create, takesSuperuser } = object;
  // The remedies of other checks may have made these.
  if (kind === "schema") return [`CREATE SCHEMA IF NOT EXISTS ${quoteIdentifier(name)} AUTHORIZATION ${sqlRole}`];
  if (kind === "extension")
    return [`CREATE EXTENSION IF NOT EXISTS ${quoteIdentifier(name)} SCHEMA ${quoteIdentifier(schema)}`];
  if (!takesSuperuser) return [`SET LOCAL ROLE ${sqlRole}`, ...create, "RESET ROLE"];
  const isShut = create.some((sql) => sql.startsWith("REVOKE"));
  return [...create, ...(isShut ? [`GRANT EXECUTE ON ROUTINE ${quoteName(object)}(${signature}) TO ${sqlRole}`] : [])];
}

function findingOf(missing: readonly Prerequisite[], isSuperuser: boolean, sqlRole: string): Finding | null {
  const names = (objects: readonly Prerequisite[]): string => listOf(objects.map(({ description }) => description));
  const forbidden = isSuperuser ? [] : missing.filter(({ takesSuperuser }) => takesSuperuser);
  const unknown = missing.filter(({ kind, create }) => create.length === 0 && !(isSuperuser && kind === "table"));
  if (unknown.length > 0)
    return {
      message: `The tables use objects that Tidemark cannot create in the destination: ${names([...new Set([...unknown, ...forbidden])])}.`,
      fix: "Have a superuser create them there, as pg_dump --schema-only prints them, or leave out the tables that use them.",
    };
  if (forbidden.length === 0) return null;
  const statements = missing.flatMap((object) => creationSql(object, sqlRole));
  const script = ["BEGIN", "SET LOCAL check_function_bodies = off", ...statements, "COMMIT"];
  return {
    message: `The tables use objects that only a superuser may create in the destination: ${names(forbidden)}.`,
    // As one, since some of its lines repeat.
    fix: { on: "destination", sql: [script.map((sql) => `${sql.trimEnd()};`).join("\n")] },
  };
}

/** Operator classes, and functions in C or another untrusted language, for the tables that Tidemark is to create. */
export async function checkSuperuserObjects(
  upstream: Server,
  { connection, sqlRole }: Server,
  tables: readonly TableSummary[],
  rules: SourceRules,
): Promise<PreflightCheck> {
  const naming = await readNaming(upstream.connection, rules);
  const used = await upstream.connection.rows<{ address: string }>(USED_SQL, [tables.map(({ oid }) => oid)]);
  const needed = await readNeededObjects(
    upstream.connection,
    used.map(({ address }) => address),
  );
  const steps = await planPrerequisites(
    connection,
    needed.filter(({ optional }) => !optional).map((object) => renameObject(object, naming)),
  );
  const missing = steps.flatMap(({ prerequisite, update }) => (update ? [] : prerequisite));
  const { isSuperuser } = await connection.row<{ isSuperuser: boolean }>(
    `SELECT current_setting('is_superuser')::bool AS "isSuperuser"`,
  );
  return check(
    "superuser_objects",
    "The destination has, or can create, every operator class and function that the tables use.",
    findingOf(missing, isSuperuser, sqlRole),
  );
}
