import * as z from "zod";
import { existingRowsSchema } from "../domain/definition";
import { Refusal } from "../domain/problem";
import { followRenames } from "../domain/selection";
import type { SourceView } from "../domain/view";
import { insertEvents } from "../store/events";
import type { SourceRow } from "../store/sources";
import type { Store } from "../store/store";
import { getSource } from "./get-source";
import { refuseOnError } from "./preflight/check";
import { checkNewTables, reachForAdding } from "./preflight/new-tables";
import { awaitCapture } from "./support/await-worker";
import { choicesAfterAdding } from "./support/choices";
import { claimTables } from "./support/claims";
import { announceTables } from "./support/current-exports";
import { definitionOf, refuseIfCutOver, refuseIfCuttingOver, withSource } from "./support/find-source";
import { namedTablesSchema, parseBody } from "./support/parse-body";
import { readPresentTables } from "./support/present-tables";
import { Servers } from "./support/servers";
import { canonicalNames } from "./support/upstream-tables";
import { listOf } from "./support/wording";

export const requestSchema = z.strictObject({
  tables: namedTablesSchema,
  existing_rows: existingRowsSchema.optional(),
});

type Request = z.output<typeof requestSchema>;

interface Addition extends Pick<SourceRow, "tableChoices" | "choiceRevision" | "destinationKey"> {
  names: string[];
  /** The exports to be. */
  added: string[];
}

export async function addTables(store: Store, name: string, body: unknown): Promise<SourceView> {
  const request = parseBody(requestSchema, body);
  const { source, sync, added } = await withSource(store, name, async (source) => {
    refuseIfCutOver(source);
    const { names, added, ...changes } = await Servers.using(definitionOf(store, source), (servers) =>
      planAddition(store, servers, source, request),
    );
    const { tables } = source.definition;
    const definition = {
      ...source.definition,
      tables: Array.isArray(tables) ? [...new Set([...tables, ...names])] : tables,
    };
    return store.write(async (db) => {
      await refuseIfCuttingOver(db, source.id);
      await claimTables(db, { sourceId: source.id, destinationKey: changes.destinationKey }, added);
      const sync = await announceTables(db, source.id, { added, removed: [] }, { ...changes, definition });
      await insertEvents(db, source.id, [{ level: "info", code: "tables_added", message: `Added ${listOf(names)}.` }]);
      return { source, sync, added };
    });
  });
  if ((request.existing_rows ?? source.definition.existing_rows) === "keep")
    await awaitCapture(store, source.id, sync, added);
  return getSource(store, name);
}

async function planAddition(store: Store, servers: Servers, source: SourceRow, asked: Request): Promise<Addition> {
  const { definition, tableChoices } = source;
  const { catalog, ...reached } = await reachForAdding(servers, definition.publication);
  const names = await canonicalNames(reached.upstream.connection, asked.tables);
  catalog.refuseUnknown(names);

  const present = await readPresentTables(store, source, catalog);
  const had = new Set(present.map(({ table }) => table));
  const named = names.map((name) => ({ name, meant: catalog.meantBy(name) }));
  const known = named.filter(({ meant }) => meant.length > 0 && meant.every((table) => had.has(table)));
  if (known.length > 0)
    throw new Refusal(409, {
      code: "already_present",
      message: `The source already replicates ${listOf(known.map(({ name }) => name))}.`,
      hint: "Leave it out of the request. To copy it again, refresh it.",
    });

  const added = [...new Set(named.flatMap(({ meant }) => meant))].filter((table) => !had.has(table));
  const request = { ...definition, tables: names, existing_rows: asked.existing_rows ?? definition.existing_rows };
  const total = had.size + added.length;
  refuseOnError(await checkNewTables(store, reached, { sourceId: source.id, request, catalog, added, total }));

  const revision = source.choiceRevision + 1;
  return {
    names,
    added: added.map(({ sqlName }) => sqlName),
    tableChoices: choicesAfterAdding(followRenames(tableChoices, catalog.all), present, named, {
      revision,
      existingRows: request.existing_rows,
    }),
    choiceRevision: revision,
    destinationKey: reached.destination.databaseKey,
  };
}
