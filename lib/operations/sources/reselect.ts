/** What a change of a definition's choice of tables, or of its rules, comes to. It changes nothing. */
import type { Definition } from "../../domain/source/definition";
import { tableExcluder } from "../../domain/source/exclusion";
import { destinationNameOf, rulesOf, type BoundRule, type SourceRules } from "../../domain/source/rules";
import { chooseTables, type TableChoices } from "../../domain/source/selection";
import { showName } from "../../domain/sql-text";
import type { PreflightCheck } from "../../domain/views/view";
import { readTargets } from "../../schema/read/target";
import type { TableSummary } from "../../schema/read/types";
import type { SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { failed, refuseOnError } from "../preflight/check";
import { checkWritable } from "../preflight/destination-tables";
import { checkNewTables, reachForAdding } from "../preflight/new-tables";
import { checkRules } from "../preflight/rules";
import { bindRules } from "../rules/bind-rules";
import { choicesAfterExcluding, choicesAfterReplacing } from "../tables/choices";
import { readPresentTables } from "../tables/present-tables";
import { canonicalSelection } from "../tables/upstream-tables";
import { listOf } from "../wording";
import type { RequestConnections, Server } from "./connections/request-connections";

export interface Reselection {
  tables: Definition["tables"];
  choices: TableChoices;
  boundRules: BoundRule[];
  added: string[];
  removed: string[];
  /** The tables that are to have a name in the destination which they do not have yet. */
  claimed: string[];
  destinationKey: string;
}

/** `moved` are tables that the source has, and that are to be renamed in the destination. */
async function checkMoves(
  store: Store,
  source: SourceRow,
  destination: Server,
  rules: SourceRules,
  moved: readonly TableSummary[],
): Promise<PreflightCheck[]> {
  if (moved.length === 0) return [];
  const vacated = new Set(moved.map((table) => showName(destinationNameOf(rulesOf(source), table))));
  const targets = await readTargets(
    destination.connection,
    moved.map((table) => destinationNameOf(rules, table)),
  );
  const taken = targets.flatMap((target) => (target && !vacated.has(showName(target)) ? showName(target) : []));
  const { checks } = await checkWritable(store, source.id, destination, moved, rules);
  if (taken.length === 0) return checks;
  const message = `The destination already has ${listOf(taken)}, so a table cannot move there.`;
  return [failed("destination_name_taken", { message, fix: "Rename or drop it there, or choose another name." })];
}

/** `replacesTables`: the definition's `tables` is new, and overrules every earlier request to add or remove. */
export async function reselect(
  store: Store,
  servers: RequestConnections,
  source: SourceRow,
  { before, definition, replacesTables }: { before: Definition; definition: Definition; replacesTables: boolean },
): Promise<Reselection> {
  const { catalog, ...reached } = await reachForAdding(servers, definition.publication);
  const { connection } = reached.upstream;
  const tables = replacesTables ? await canonicalSelection(connection, catalog, definition.tables) : definition.tables;
  const request = { ...definition, tables };
  const boundRules = await bindRules(connection, catalog, definition.table_rules, source.boundRules);
  const rules = rulesOf({ definition, boundRules });

  const present = await readPresentTables(store, source, catalog);
  const had = new Set(present.map(({ table }) => table));
  const revision = source.choiceRevision + 1;
  const exclude = (choices: TableChoices, former: readonly string[]): TableChoices =>
    choicesAfterExcluding(choices, catalog.all, { former, patterns: definition.exclude, revision });
  const standing = exclude(source.tableChoices, before.exclude);
  const picked = replacesTables
    ? chooseTables(catalog.candidates, request, {})
    : [...present, ...catalog.chosenBy(request, standing)];
  const isExcluded = tableExcluder(definition.exclude);
  const wanted = new Set(picked.map(({ table }) => table).filter((table) => !isExcluded(table)));
  const added = [...wanted].filter((table) => !had.has(table));
  const nameUnder = (some: SourceRules, table: TableSummary): string => showName(destinationNameOf(some, table));
  const moved = [...wanted].filter(
    (table) => had.has(table) && nameUnder(rules, table) !== nameUnder(rulesOf(source), table),
  );

  const earlier = { definition: before, rules: rulesOf(source) };
  refuseOnError(await checkRules(reached, { definition, rules, before: earlier, catalog, tables: [...wanted] }));
  refuseOnError(await checkMoves(store, source, reached.destination, rules, moved));
  if (replacesTables || added.length > 0) {
    const asked = replacesTables ? request : { ...request, tables: added.map(({ sqlName }) => sqlName) };
    refuseOnError(
      await checkNewTables(store, reached, {
        sourceId: source.id,
        request: asked,
        rules,
        catalog,
        added,
        total: wanted.size,
      }),
    );
  }
  return {
    tables,
    choices: replacesTables ? exclude(choicesAfterReplacing(present, [...wanted], revision), []) : standing,
    boundRules,
    added: added.map(({ sqlName }) => sqlName),
    removed: [...had].filter((table) => !wanted.has(table)).map(({ sqlName }) => sqlName),
    claimed: [...added, ...moved].map(({ sqlName }) => sqlName),
    destinationKey: reached.destination.databaseKey,
  };
}
