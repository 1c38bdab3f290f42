/** Only a role with the owner's rights can publish a table. The fix shares those rights, and takes none away. */
import type { PreflightCheck } from "../../domain/views/view";
import { quoteLiteral } from "../../postgres/quote";
import type { TableSummary } from "../../schema/read/types";
import type { Server } from "../sources/connections/request-connections";
import { listOf, namesOf } from "../wording";
import { alterTables, check, type Finding } from "./check";
import { readOwnerNeeds, type OwnerNeeds } from "./owner-rights";
import { inheritSql, readHoldingsOfOthers, type Holding, type OwnerRole } from "./owner-roles";

type Remedy = { sql: string[]; effect: string } | { obstacle: string };

const ALTERNATIVES = "connect as the owner, or have the owner make a publication and name it in publication";

export async function checkOwnership(publisher: Server, tables: readonly TableSummary[]): Promise<PreflightCheck> {
  const holdings = await readHoldingsOfOthers(
    publisher,
    tables.map(({ oid }) => oid),
  );
  return check(
    "table_ownership",
    `The role ${publisher.sqlRole} may publish the tables.`,
    holdings.length > 0 && (await describe(publisher, holdings)),
  );
}

async function describe(publisher: Server, holdings: readonly Holding[]): Promise<Finding> {
  const { side, sqlRole } = publisher;
  const remedies: Remedy[] = [];
  for (const holding of holdings) remedies.push(await remedyFor(publisher, holding));
  const cause = `Only its owner can publish a table, and the role ${sqlRole} does not own ${namesOf(holdings.flatMap(({ relations }) => relations))}.`;
  const obstacles = remedies.flatMap((remedy) => ("obstacle" in remedy ? remedy.obstacle : []));
  if (obstacles.length > 0)
    return { message: `${cause} ${obstacles.join(" ")}`, fix: `Leave those tables out, or ${ALTERNATIVES}.` };

  const steps = remedies.flatMap((remedy) => ("sql" in remedy ? remedy : []));
  const sql = steps.flatMap((step) => step.sql);
  return {
    message: `${cause} The fix ${listOf(steps.map(({ effect }) => effect))}. Instead you can ${ALTERNATIVES}.`,
    fix: holdings.some(({ owner }) => owner.bar) ? alterTables(side, sql) : { on: side, sql },
  };
}

async function remedyFor(publisher: Server, { owner, relations }: Holding): Promise<Remedy> {
  const { connection, sqlRole } = publisher;
  if (!owner.bar)
    return {
      sql: await inheritSql(publisher, owner.sqlName),
      effect: `lets it inherit the rights of ${owner.sqlName}`,
    };

  const why = {
    superuser: `Membership of ${owner.sqlName} would give it a superuser's powers`,
    circular: `It cannot join ${owner.sqlName}, which is a member of ${sqlRole}`,
    predefined: `It should not join the predefined role ${owner.sqlName}`,
  }[owner.bar];
  if (owner.bar === "predefined") return { obstacle: `${why}.` };
  if (!owner.canInherit)
    return { obstacle: `${why}, and being NOINHERIT, ${owner.sqlName} would lose tables that were given to a group.` };
  const needs = await readOwnerNeeds(
    connection,
    relations.map(({ oid }) => oid),
  );
  const hazards = needs.flatMap(({ sqlName, hazard }) => (hazard ? `${sqlName} (${hazard})` : []));
  if (hazards.length > 0)
    return {
      obstacle: `${why}, and under another owner, code that runs with the owner's rights could fail in ${listOf(hazards)}.`,
    };
  return {
    sql: transferSql(owner, needs, await inheritSql(publisher, owner.sqlGroup, [owner.sqlName])),
    effect: `gives those of ${owner.sqlName} to a group ${owner.sqlGroup}, from which both roles inherit (tables and sequences that are added to them later must be given to it too)`,
  };
}

/** Each statement can be repeated, and the owner has all of its rights after each. */
function transferSql({ sqlGroup, bar }: OwnerRole, tables: readonly OwnerNeeds[], memberships: string[]): string[] {
  const block = (body: string): string => {
    let tag = "$$";
    while (body.includes(tag)) tag = `${tag.slice(0, -1)}x$`;
    return `DO ${tag} BEGIN ${body} END ${tag};`;
  };
  const used = [...new Set(tables.flatMap(({ sqlSchemasUsed }) => sqlSchemasUsed))];
  const homes = [...new Set(tables.map(({ sqlSchema }) => sqlSchema))];
  const lacksUsage = used.map(
    (schema) =>
      `NOT has_schema_privilege(${quoteLiteral(sqlGroup)}::regrole, ${quoteLiteral(schema)}::regnamespace, 'USAGE')`,
  );
  return [
    block(`CREATE ROLE ${sqlGroup} NOLOGIN; EXCEPTION WHEN duplicate_object THEN NULL;`),
    ...memberships,
    `GRANT USAGE ON SCHEMA ${used.join(", ")} TO ${sqlGroup};`,
    // Only a superuser may give a table to a role that could not have created it.
    ...(bar === "superuser" ? [] : [`GRANT CREATE ON SCHEMA ${homes.join(", ")} TO ${sqlGroup};`]),
    // A grant by a role that may not give it is only warned of, and foreign keys would then fail.
    block(
      `IF ${lacksUsage.join(" OR ")} THEN RAISE 'Run this as a role that may grant USAGE on those schemas'; END IF;`,
    ),
    ...tables.map(({ sqlName }) => `ALTER TABLE ${sqlName} OWNER TO ${sqlGroup};`),
  ];
}
