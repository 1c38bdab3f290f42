import { TableError, TransientError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { quoteIdentifiers, quoteName } from "../../postgres/quote";
import { ancestorsOf } from "./ancestors";
import { addChecksSql } from "./check-sql";
import type { Prerequisite, TableBody, TableDefinition, WithheldCheck } from "./definition-types";
import { findBodyReferences } from "./function-body";
import { readIdentityLimits } from "./identity-limits";
import { readObjects, type CatalogObject } from "./objects";
import { identityClause, ownFactsOf, readOwnIdentities } from "./own-identities";
import { bodyOf, readTables, type Address, type ReadColumn, type ReadTable } from "./table-body";

interface Node extends CatalogObject {
  /** What its body seems to name. */
  mentions: Address[];
  searchPath?: string[] | null;
  /** Of a function: its body seems to. */
  readsTables?: boolean;
  table?: ReadTable;
}

type Graph = Map<Address, Node>;

/** Changes a table, or one that it needs, before it is asked what that needs in turn. */
type Adapter = (table: ReadTable) => ReadTable;

export interface WantedTable {
  oid: number;
  onlyColumns?: readonly string[] | null;
}

/**
 * Reads tables with all that they need in another database, in as many queries as one of them would take. A partitioned
 * table comes out as a plain one. Gives by OID each definition, or why that table alone has none.
 *
 * The server prints definitions as they are now, whatever the snapshot, and takes ACCESS SHARE on the tables to do so.
 */
export async function readDefinitions(
  connection: Connection,
  wanted: readonly WantedTable[],
  adapt: Adapter = (table) => table,
): Promise<Map<number, TableDefinition | Error>> {
  const read = await readTables(
    connection,
    wanted.map(({ oid }) => oid),
  );
  await showOwnIdentities(connection, read);
  const tables = wanted.map((one) => {
    const table = usable(read.get(one.oid), one);
    return [one.oid, table instanceof Error ? table : adapt(table)] as const;
  });
  const graph = await explore(
    connection,
    tables.flatMap(([, table]) => (table instanceof Error ? [] : needsOf(table))),
    { adapt },
  );
  return new Map(tables.map(([oid, table]) => [oid, table instanceof Error ? table : define(table, graph)]));
}

export async function readDefinition(
  connection: Connection,
  oid: number,
  onlyColumns?: WantedTable["onlyColumns"],
  adapt?: Adapter,
): Promise<TableDefinition> {
  const definition = (await readDefinitions(connection, [{ oid, onlyColumns }], adapt)).get(oid) ?? droppedError(oid);
  if (definition instanceof Error) throw definition;
  return definition;
}

/** These objects and all that they need, in order. A table is among them by its name alone. */
export async function readNeededObjects(connection: Connection, roots: readonly Address[]): Promise<Prerequisite[]> {
  return arrange(await explore(connection, roots, { entersTables: false }), "", roots).prerequisites;
}

/** A FULL that a source gave is no part of the user's schema. */
async function showOwnIdentities(connection: Connection, tables: ReadonlyMap<number, ReadTable>): Promise<void> {
  const full = [...tables].flatMap(([oid, { part }]) => (part.replicaIdentity === "FULL" ? oid : []));
  if (full.length === 0) return;
  const lists = await readOwnIdentities(connection);
  for (const limits of await readIdentityLimits(connection, full)) {
    const [table, own] = [tables.get(limits.oid), ownFactsOf(limits, lists)];
    if (table && own) table.part.replicaIdentity = identityClause(own);
  }
}

function droppedError(oid: number): TableError {
  return new TableError({
    code: "table_dropped",
    message: `The table with OID ${String(oid)} no longer exists in the upstream.`,
    hint: "Remove it from the source.",
  });
}

function usable(whole: ReadTable | undefined, { oid, onlyColumns }: WantedTable): ReadTable | Error {
  if (!whole) return droppedError(oid);
  // Under an old snapshot, the server prints nothing for an index that has been dropped since.
  if (whole.indexes.some(({ part }) => !part.clause))
    return new TransientError({
      code: "table_changed",
      message: "An index was dropped while the table's definition was being read.",
      hint: "Tidemark tries again by itself.",
    });
  return onlyColumns ? narrowed(whole, new Set(onlyColumns)) : whole;
}

function define(table: ReadTable, graph: Graph): TableDefinition {
  const { prerequisites, withheld, late, schemas } = arrange(graph, tableAddress(table.part.oid), needsOf(table));
  const searchPath = schemas.size > 0 ? quoteIdentifiers(["pg_catalog", ...schemas]) : null;
  for (const { part, expressionNeeds } of table.columns)
    part.lateDefault = part.generated === "no" && expressionNeeds.some((address) => late.has(address));
  const body = withholdChecks(graph, table, withheld);
  const definition: TableDefinition = { ...body, partitionKey: null, prerequisites, searchPath };
  if (withheld.length > 0) definition.withheldChecks = withheld;
  markOnlyAbove(definition, table, graph);
  return definition;
}

/** Whether an expression with these needs calls a function that reads a table, by itself or through others. */
function readsTables(graph: Graph, needs: readonly Address[]): boolean {
  const isCalled = (address: Address): boolean => /^pg_(proc|operator) /.test(address);
  const called = new Set(needs.filter(isCalled));
  for (const address of called) {
    const node = graph.get(address);
    if (!node) continue;
    // The server knows the tables of a body that is written in standard SQL.
    if (node.readsTables || node.needs.some((need) => need.startsWith("pg_class "))) return true;
    for (const next of [...node.needs, ...node.mentions].filter(isCalled)) called.add(next);
  }
  return false;
}

/** Gives the table without its checks that read tables, which are added to `withheld`. */
function withholdChecks(graph: Graph, table: ReadTable, withheld: WithheldCheck[]): TableBody {
  const { schema, name } = table.part;
  const reading = table.checks.filter(({ part, needs }) => !part.needs18 && readsTables(graph, needs));
  for (const { part } of reading) {
    const { validated, inherited } = part;
    const create = addChecksSql(table.part, [part]).join();
    withheld.push({ kind: "TABLE", holder: { schema, name }, name: part.name, create, validated, inherited });
  }
  return bodyOf({ ...table, checks: table.checks.filter((check) => !reading.includes(check)) });
}

/** A function, a default or a check may name one of a table's ancestors, and then they all have to be there first. */
function markOnlyAbove(definition: TableDefinition, table: ReadTable, graph: Graph): void {
  const above = new Set(ancestorsOf(definition).map(({ oid }) => tableAddress(oid)));
  const reached = new Set(ownNeedsOf(table));
  for (const address of above)
    for (const need of graph.get(address)?.needs ?? []) if (!above.has(need)) reached.add(need);
  for (const address of reached) {
    if (above.has(address)) return;
    const node = address === tableAddress(definition.oid) ? undefined : graph.get(address);
    if (node) for (const next of [...node.needs, ...node.followers, ...node.mentions]) reached.add(next);
  }
  for (const prerequisite of definition.prerequisites)
    if (prerequisite.table && above.has(tableAddress(prerequisite.oid))) prerequisite.onlyAbove = true;
}

function tableAddress(oid: number): Address {
  return `pg_class ${String(oid)}`;
}

/** A table that lacks some of its columns cannot share a parent with others, so it stands alone. */
function narrowed(table: ReadTable, kept: ReadonlySet<string>): ReadTable {
  const allKept = (names: readonly string[]): boolean => names.every((name) => kept.has(name));
  if (allKept(table.columns.map(({ part }) => part.name))) return table;
  const asPlain = (column: ReadColumn): ReadColumn => ({
    ...column,
    part: { ...column.part, generated: "no", expression: null, expressionOid: null },
    expressionNeeds: [],
  });
  const indexes = table.indexes.filter(({ part }) => allKept(part.columns));
  const mayLoseIdentity = indexes.length < table.indexes.length && table.part.replicaIdentity.startsWith("USING");
  return {
    needs: table.needs,
    part: {
      ...table.part,
      replicaIdentity: mayLoseIdentity ? "DEFAULT" : table.part.replicaIdentity,
      partitionOf: null,
      inheritanceParents: [],
      inheritanceChildren: [],
    },
    columns: table.columns
      .filter(({ part }) => kept.has(part.name))
      .map((column) => (allKept(column.expressionColumns) ? column : asPlain(column))),
    checks: table.checks.filter(({ part }) => allKept(part.columns)),
    indexes: indexes.map(({ part, needs }) => ({ needs, part: { ...part, parentIndex: null } })),
  };
}

function ownNeedsOf(table: ReadTable): Address[] {
  return [
    ...[table, ...table.columns, ...table.checks, ...table.indexes].flatMap(({ needs }) => needs),
    ...table.columns.flatMap(({ expressionNeeds }) => expressionNeeds),
  ];
}

function needsOf(table: ReadTable): Address[] {
  const { partitionOf } = table.part;
  return [...ownNeedsOf(table), ...(partitionOf ? [tableAddress(partitionOf.oid)] : [])];
}

/** Reads everything that can be reached from `roots`, one level in each round trip. */
async function explore(
  connection: Connection,
  roots: readonly Address[],
  { entersTables = true, adapt }: { entersTables?: boolean; adapt?: Adapter },
): Promise<Graph> {
  const graph: Graph = new Map();
  const asked = new Set<Address>();
  for (let reached = roots; ;) {
    const fresh = [...new Set(reached)].filter((address) => !asked.has(address));
    if (fresh.length === 0) return graph;
    for (const address of fresh) asked.add(address);
    const objects = await readObjects(connection, fresh);
    const tables = await readTables(
      connection,
      objects.flatMap(({ prerequisite }) => (entersTables && prerequisite?.kind === "table" ? prerequisite.oid : [])),
    );
    if (adapt) for (const [oid, table] of tables) tables.set(oid, adapt(table));
    const nodes = [];
    for (const object of objects) nodes.push(await completed(connection, object, tables));
    for (const node of nodes) graph.set(node.address, node);
    reached = nodes.flatMap((node) => [...node.needs, ...node.followers, ...node.mentions]);
  }
}

async function completed(connection: Connection, object: CatalogObject, tables: Map<number, ReadTable>): Promise<Node> {
  const { prerequisite, body } = object;
  const table = prerequisite?.kind === "table" && tables.get(prerequisite.oid);
  if (table) return { ...object, table, needs: needsOf(table), mentions: [] };
  if (prerequisite?.kind === "table") return { ...object, needs: [], mentions: [] };
  if (!prerequisite || !body) return { ...object, mentions: [] };

  // No session setting would do instead: from PostgreSQL 17 on, CREATE INDEX and ANALYZE use a search path of their own.
  const { addresses, ...facts } = await findBodyReferences(connection, prerequisite, body);
  if (facts.searchPath)
    prerequisite.create.push(
      `ALTER ROUTINE ${quoteName(prerequisite)}(${prerequisite.signature}) SET search_path = ${quoteIdentifiers(facts.searchPath)}`,
    );
  return { ...object, mentions: addresses, ...facts };
}

/** Whether `start` is a function that needs `table`, by itself or through other functions. */
function needsInTurn(graph: Graph, start: Address, table: Address): boolean {
  const reached = new Set([start]);
  for (const address of reached)
    if (address.startsWith("pg_proc ")) for (const need of graph.get(address)?.needs ?? []) reached.add(need);
  return start !== table && reached.has(table);
}

/** A table that another needs is made in one step, so it goes without defaults that need it first. A cutover adds them. */
function withoutDefaults(table: ReadTable, needs: readonly Address[]): ReadTable {
  const columns = table.columns.map((column) =>
    column.part.generated === "no" && column.expressionNeeds.some((need) => needs.includes(need))
      ? { ...column, part: { ...column.part, expression: null, expressionOid: null } }
      : column,
  );
  return { ...table, columns };
}

/** Puts each object after those that it needs, and finds those that need the table itself, and the schemas that they search. */
function arrange(
  graph: Graph,
  self: Address,
  roots: readonly Address[],
): { prerequisites: Prerequisite[]; withheld: WithheldCheck[]; late: Set<Address>; schemas: Set<string> } {
  const nodeAt = (address: Address): Node | undefined => (address === self ? undefined : graph.get(address));
  const required = new Set(roots);
  for (const address of required) {
    const node = nodeAt(address);
    if (node) for (const next of [...node.needs, ...node.followers]) required.add(next);
  }

  const prerequisites: Prerequisite[] = [];
  const withheld: WithheldCheck[] = [];
  const late = new Set([self]);
  const schemas = new Set<string>();
  const visited = new Set<Address>();
  const postponed: Address[] = [];
  const visitPostponed = (): void => {
    for (let next = postponed.shift(); next; next = postponed.shift()) visit(next);
  };
  const visit = (address: Address): void => {
    const node = nodeAt(address);
    if (!node || visited.has(address)) return;
    visited.add(address);
    for (const schema of node.searchPath ?? []) schemas.add(schema);
    const circular = node.table ? node.needs.filter((need) => needsInTurn(graph, need, address)) : [];
    for (const need of node.needs) if (!circular.includes(need)) visit(need);
    // A domain takes no more checks once a table holds it inside another type, and making an index may run a function.
    if (node.table) visitPostponed();
    if (node.needs.some((need) => late.has(need))) late.add(address);
    const { prerequisite } = node;
    if (prerequisite?.kind === "domain check" && readsTables(graph, node.needs)) {
      const { schema, name, signature, create } = prerequisite;
      withheld.push({
        kind: "DOMAIN",
        holder: { schema, name },
        name: signature,
        create: create.join(),
        validated: true,
        inherited: false,
      });
    } else if (prerequisite) {
      const table = node.table && { table: withholdChecks(graph, withoutDefaults(node.table, circular), withheld) };
      prerequisites.push({ ...prerequisite, ...table, optional: !required.has(address), late: late.has(address) });
    }
    postponed.push(...circular, ...node.followers, ...node.mentions);
  };
  roots.forEach(visit);
  visitPostponed();
  return { prerequisites, withheld, late, schemas };
}
