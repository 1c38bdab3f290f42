import { Refusal } from "../../domain/problem";
import type { Definition, TableSelection } from "../../domain/source/definition";
import {
  chooseTables,
  followRenames,
  type ChosenTable,
  type SelectableTable,
  type TableChoices,
} from "../../domain/source/selection";
import type { Connection } from "../../postgres/connection";
import { readPublication } from "../../schema/read/publication";
import { listMeasuredTables, parseTableNames } from "../../schema/read/tables";
import type { Publication, TableSummary } from "../../schema/read/types";
import { listOf } from "../wording";

/** The upstream's tables, as a source with or without a publication of the user's sees them. */
export class UpstreamTables {
  /** Those that can be exports: logged tables that hold rows, or else those of the publication. */
  readonly candidates: TableSummary[];
  private readonly byName: Map<string, TableSummary>;
  private readonly candidatesByLineage = new Map<string, TableSummary[]>();

  private constructor(
    readonly all: TableSummary[],
    readonly publication: Publication | null,
    candidates: (table: TableSummary) => boolean,
  ) {
    this.candidates = all.filter(candidates);
    this.byName = new Map(all.map((table) => [table.sqlName, table]));
    for (const table of this.candidates)
      for (const name of lineageOf(table)) {
        const family = this.candidatesByLineage.get(name) ?? [];
        family.push(table);
        this.candidatesByLineage.set(name, family);
      }
  }

  static async read(connection: Connection, publicationName: string | null): Promise<UpstreamTables> {
    const all = await listMeasuredTables(connection);
    if (publicationName === null)
      return new UpstreamTables(all, null, (table) => !table.partitioned && !table.unlogged);
    const publication = publicationName.includes("\0") ? null : await readPublication(connection, publicationName);
    const published = new Set(publication?.tables.map(({ oid }) => oid));
    return new UpstreamTables(all, publication, ({ oid }) => published.has(oid));
  }

  find(name: string): TableSummary | undefined {
    return this.byName.get(name);
  }

  chosenBy(
    definition: Pick<Definition, "tables" | "existing_rows" | "exclude">,
    choices: TableChoices,
  ): ChosenTable<TableSummary>[] {
    return chooseTables(this.candidates, definition, followRenames(choices, this.all));
  }

  /** The candidates that a name stands for: the table itself, or the leaves of a partitioned one. */
  meantBy(name: string): TableSummary[] {
    return this.candidatesByLineage.get(name) ?? [];
  }

  refuseUnknown(names: readonly string[]): void {
    const unknown = names.filter((name) => !this.byName.has(name));
    const [first] = unknown;
    if (first === undefined) return;
    const alike = this.all.find(
      (table) => looseName(table.sqlName) === looseName(first) || first === `public.${table.name}`,
    );
    throw new Refusal(422, {
      code: "unknown_table",
      message: `The upstream has no table ${listOf(unknown)}.`,
      hint: alike
        ? `Did you mean ${alike.sqlName}?`
        : 'Write names as in SQL, such as sales.orders or "Sales"."Order Lines". Views and foreign tables cannot be replicated.',
    });
  }
}

/** A table's own name, then those of the partitioned tables above it. */
export function lineageOf(table: SelectableTable): string[] {
  return [table, ...table.ancestors].map(({ sqlName }) => sqlName);
}

function looseName(name: string): string {
  return name.replaceAll('"', "").toLowerCase();
}

/** Canonical names, in the order given. The tables need not exist, but none may be named twice. */
export async function canonicalNames(connection: Connection, names: readonly string[]): Promise<string[]> {
  const canonical = (await parseTableNames(connection, names)).map(({ sqlName }) => sqlName);
  refuseRepeated("table", canonical);
  return canonical;
}

export function refuseRepeated(kind: "table" | "schema", names: readonly string[]): void {
  const seen = new Set<string>();
  const repeated = names.filter((name) => seen.size === seen.add(name).size);
  if (repeated.length > 0)
    throw new Refusal(422, {
      code: kind === "table" ? "repeated_table" : "repeated_schema",
      message: `The request names ${listOf([...new Set(repeated)])} more than once.`,
      hint: `Name each ${kind} once.`,
    });
}

export async function canonicalSelection(
  connection: Connection,
  tables: UpstreamTables,
  selection: TableSelection,
): Promise<TableSelection> {
  if (selection === "all") return selection;
  if ("schemas" in selection) return { schemas: await canonicalSchemas(connection, selection.schemas) };
  const names = await canonicalNames(connection, selection);
  tables.refuseUnknown(names);
  return names;
}

/** A name is taken as it stands if a schema has it, and otherwise as SQL would take it. */
async function canonicalSchemas(connection: Connection, names: readonly string[]): Promise<string[]> {
  const rows = await connection.rows<{ name: string }>("SELECT nspname AS name FROM pg_namespace");
  const existing = new Set(rows.map(({ name }) => name));
  const schemas = names.map((name) => {
    if (existing.has(name)) return name;
    const quoted = /^"(.+)"$/s.exec(name.trim())?.[1];
    return quoted?.replaceAll('""', '"') ?? name.trim().toLowerCase();
  });
  const unknown = names.filter((_, at) => !existing.has(schemas[at] ?? ""));
  if (unknown.length > 0)
    throw new Refusal(422, {
      code: "unknown_schema",
      message: `The upstream has no schema ${listOf(unknown)}.`,
      hint: "Give each schema's plain name, with its capitals as they are.",
    });
  refuseRepeated("schema", schemas);
  return schemas;
}
