import * as z from "zod";
import { Refusal } from "../../domain/problem";
import { existingRowsSchema } from "../../domain/source/definition";
import { tableExcluder } from "../../domain/source/exclusion";
import { rulesOf } from "../../domain/source/rules";
import { followRenames } from "../../domain/source/selection";
import type { SourceView } from "../../domain/views/view";
import { insertEvents } from "../../store/sources/events";
import type { SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { namedTablesSchema, parseBody } from "../parse-body";
import { refuseOnError } from "../preflight/check";
import { checkNewTables, reachForAdding } from "../preflight/new-tables";
import { awaitCapture } from "../sources/await-worker";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, refuseIfCutOver, refuseIfCuttingOver, withSource } from "../sources/find-source";
import { getSource } from "../sources/get-source";
import { listOf, namesOf } from "../wording";
import { choicesAfterAdding } from "./choices";
import { claimTables } from "./claims";
import { announceTables } from "./current-exports";
import { readPresentTables } from "./present-tables";
import { canonicalNames } from "./upstream-tables";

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
    const { names, added, ...changes } = await RequestConnections.using(definitionOf(store, source), (servers) =>
      planAddition(store, servers, source, request),
    );
    const { tables } = source.definition;
    const definition = {
      ...source.definition,
      tables: Array.isArray(tables) ? [...new Set([...tables, ...names])] : tables,
    };
    return store.write(async (db) => {
      await refuseIfCuttingOver(db, source.id);
      await claimTables(db, { sourceId: source.id, destinationKey: changes.destinationKey }, added, rulesOf(source));
      const sync = await announceTables(db, source.id, { added, removed: [] }, { ...changes, definition });
      await insertEvents(db, source.id, [
        { level: "info", code: "tables_added", message: `Added ${listOf(names)}.`, tables: added },
      ]);
      return { source, sync, added };
    });
  });
  if ((request.existing_rows ?? source.definition.existing_rows) === "keep")
    await awaitCapture(store, source.id, sync, added);
  return getSource(store, name);
}

async function planAddition(
  store: Store,
  servers: RequestConnections,
  source: SourceRow,
  asked: Request,
): Promise<Addition> {
  const { definition, tableChoices } = source;
  const { catalog, ...reached } = await reachForAdding(servers, definition.publication);
  const names = await canonicalNames(reached.upstream.connection, asked.tables);
  catalog.refuseUnknown(names);
  const isExcluded = tableExcluder(definition.exclude);
  const excluded = names.flatMap((name) => catalog.find(name) ?? []).filter(isExcluded);
  if (excluded.length > 0)
    throw new Refusal(422, {
      code: "table_excluded",
      message: `The source's exclude keeps out ${namesOf(excluded)}.`,
      hint: "Change that field first.",
    });

  const present = await readPresentTables(store, source, catalog);
  const had = new Set(present.map(({ table }) => table));
  const named = names.map((name) => ({ name, meant: catalog.meantBy(name).filter((table) => !isExcluded(table)) }));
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
  refuseOnError(
    await checkNewTables(store, reached, {
      sourceId: source.id,
      request,
      rules: rulesOf(source),
      catalog,
      added,
      total,
    }),
  );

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
