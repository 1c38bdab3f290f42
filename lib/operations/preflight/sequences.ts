/** The rights on the sequences that a source follows. All are warnings: its tables are replicated without them. */
import { isDeepStrictEqual } from "node:util";
import type { Definition } from "../../domain/source/definition";
import { nameExcluder } from "../../domain/source/exclusion";
import type { SourceRules } from "../../domain/source/rules";
import type { PreflightCheck } from "../../domain/views/view";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";
import { nameIn, readNaming } from "../../rules/naming";
import { listSequences, type Sequence } from "../../schema/read/sequences";
import { readTargets } from "../../schema/read/target";
import type { TableSummary } from "../../schema/read/types";
import type { Server } from "../sources/connections/request-connections";
import { lineageOf, type UpstreamTables } from "../tables/upstream-tables";
import { listOf, namesOf } from "../wording";
import { check, writableSide } from "./check";
import { inheritSql, readHoldingsOfOthers } from "./owner-roles";
import { USED_OBJECTS_SQL } from "./used-objects";

type Request = Pick<Definition, "tables" | "sequences" | "exclude"> & { rules: SourceRules };

interface Pair {
  sequence: Sequence;
  /** Absent where Tidemark is to create it. */
  target: Sequence | undefined;
}

const LACKS_SQL = `
  SELECT format('%s ON SCHEMA %I', privilege, nspname) AS lack
  FROM unnest($1::name[], $2::text[]) wanted (schema, privilege) JOIN pg_namespace n ON nspname = schema
  WHERE NOT has_schema_privilege(n.oid, privilege)
  UNION SELECT format('SELECT, UPDATE ON SEQUENCE %I.%I', nspname, relname)
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN unnest($3::oid[]) target ON target = c.oid
  WHERE NOT (has_sequence_privilege(target, 'SELECT') AND has_sequence_privilege(target, 'UPDATE'))
  ORDER BY 1`;

export async function checkSequences(
  { upstream, destination }: { upstream: Server; destination: Server | null },
  catalog: UpstreamTables,
  tables: readonly TableSummary[],
  request: Request,
): Promise<PreflightCheck[]> {
  if (request.sequences === "off") return [];
  const family = [...new Set(tables.flatMap(lineageOf))].flatMap((name) => catalog.find(name) ?? []);
  const followed = await readFollowed(upstream, family, request);
  if (!destination) return [checkReadable(upstream, followed)];
  const naming = await readNaming(upstream.connection, request.rules);
  const placed = <Named extends QualifiedName>(one: Named): Named => ({ ...one, ...nameIn(naming, one) });
  const pairs = await pairUp(destination, followed.map(placed), family.map(placed));
  return [
    checkReadable(upstream, followed),
    await checkSettable(destination, pairs),
    await checkAlterable(destination, pairs, request),
  ];
}

async function readFollowed(
  { connection }: Server,
  tables: readonly TableSummary[],
  { tables: selection, exclude }: Request,
): Promise<Sequence[]> {
  const sequences = await listSequences(connection);
  const oids = new Set(tables.map(({ oid }) => oid));
  const isExcluded = nameExcluder(exclude);
  const isChosen = ({ owner, schema, name }: Sequence): boolean => {
    if (owner && oids.has(owner.oid)) return true;
    if (owner?.identity || owner?.canBeCopied || isExcluded({ schema, name })) return false;
    return selection === "all" || ("schemas" in selection && selection.schemas.includes(schema));
  };
  if (sequences.every(isChosen)) return sequences;
  const rows = await connection.rows<{ id: number }>(
    `${USED_OBJECTS_SQL} SELECT id FROM used JOIN pg_sequence ON seqrelid = id WHERE class = 'pg_class'::regclass`,
    [[...oids]],
  );
  const used = new Set(rows.map(({ id }) => id));
  return sequences.filter((sequence) => isChosen(sequence) || used.has(sequence.oid));
}

/** A column's sequence may have another name in the destination. */
async function pairUp({ connection }: Server, followed: Sequence[], tables: readonly TableSummary[]): Promise<Pair[]> {
  const existing = followed.length > 0 ? await listSequences(connection) : [];
  const targets = existing.some(({ owner }) => owner) ? await readTargets(connection, tables) : [];
  const copies = new Map(tables.map(({ oid }, at) => [oid, targets[at]?.oid]));
  const byName = new Map(existing.map((one) => [quoteName(one), one]));
  const byColumn = new Map(
    existing.flatMap((one) => (one.owner ? [[`${one.owner.oid} ${one.owner.column}`, one]] : [])),
  );
  return followed.map((sequence) => {
    const { owner } = sequence;
    const ofColumn = owner ? byColumn.get(`${copies.get(owner.oid) ?? ""} ${owner.column}`) : undefined;
    return { sequence, target: owner?.identity ? ofColumn : (byName.get(quoteName(sequence)) ?? ofColumn) };
  });
}

function checkReadable(upstream: Server, followed: readonly Sequence[]): PreflightCheck {
  const { sqlRole } = upstream;
  const unreadable = followed.filter(({ access }) => access !== "select");
  return check(
    "sequence_privileges",
    `The role ${sqlRole} may read the sequences.`,
    unreadable.length > 0 && {
      level: "warning",
      message: `In the upstream, the role ${sqlRole} may not select from the sequences ${namesOf(unreadable)}, so the destination's can fall behind and repeat values after a failover.`,
      fix: {
        on: writableSide(upstream),
        sql: unreadable.flatMap(({ schema, sqlName }) => [
          `GRANT USAGE ON SCHEMA ${quoteIdentifier(schema)} TO ${sqlRole};`,
          `GRANT SELECT ON SEQUENCE ${sqlName} TO ${sqlRole};`,
        ]),
      },
    },
  );
}

async function checkSettable({ connection, sqlRole }: Server, pairs: readonly Pair[]): Promise<PreflightCheck> {
  const onSchemas = pairs.flatMap(({ sequence, target }) => [
    { schema: (target ?? sequence).schema, privilege: "USAGE" },
    // A column's own sequence is made with its table, whose needs are checked with the tables.
    ...(target || sequence.owner?.identity ? [] : [{ schema: sequence.schema, privilege: "CREATE" }]),
  ]);
  const rows = await connection.rows<{ lack: string }>(LACKS_SQL, [
    onSchemas.map(({ schema }) => schema),
    onSchemas.map(({ privilege }) => privilege),
    pairs.flatMap(({ target }) => target?.oid ?? []),
  ]);
  const lacks = rows.map(({ lack }) => lack);
  return check(
    "destination_sequence_privileges",
    `The role ${sqlRole} may create or set the sequences in the destination.`,
    lacks.length > 0 && {
      level: "warning",
      message: `In the destination, sequences will not be followed, since the role ${sqlRole} lacks ${listOf(lacks)}.`,
      fix: { on: "destination", sql: lacks.map((lack) => `GRANT ${lack} TO ${sqlRole};`) },
    },
  );
}

async function checkAlterable(destination: Server, pairs: readonly Pair[], request: Request): Promise<PreflightCheck> {
  const { sqlRole } = destination;
  const locks = request.sequences === "locked";
  const altered = pairs.flatMap(({ sequence, target }) =>
    target && (locks || !isDeepStrictEqual(sequence.options, target.options)) ? target.oid : [],
  );
  const holdings = await readHoldingsOfOthers(destination, altered);
  const sql: string[] = [];
  for (const { owner } of holdings) sql.push(...(await inheritSql(destination, owner.sqlName)));
  return check(
    "destination_sequence_ownership",
    `The role ${sqlRole} owns the sequences that it must alter in the destination.`,
    holdings.length > 0 && {
      level: "warning",
      message: `In the destination, the role ${sqlRole} does not have the owner's rights on ${namesOf(holdings.flatMap(({ relations }) => relations))}, which it needs to ${locks ? "lock them" : "give them the upstream's options"}.`,
      fix: holdings.some(({ owner }) => owner.bar)
        ? `Connect as their owner, or ${locks ? 'set sequences to "follow"' : "alter them to match the upstream's"}.`
        : { on: "destination", sql },
    },
  );
}
