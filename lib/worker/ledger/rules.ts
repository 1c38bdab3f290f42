/** Compares what tables are under with what the source's rules say of them now. */
import { isDeepStrictEqual } from "node:util";
import { TableError } from "../../domain/problem";
import type { Assignment } from "../../domain/source/assignment";
import { rulesOf } from "../../domain/source/rules";
import { project } from "../../export/mapping";
import { baselineFrom, lastKnownName, type Baseline, type UpstreamSide } from "../../export/record";
import { gapOf } from "../../export/states";
import type { Connection } from "../../postgres/connection";
import { changesNames, readNaming } from "../../rules/naming";
import { readArriving, readRulings, type Ruling } from "../../rules/read-rules";
import { matchRules, restricts } from "../../rules/resolve";
import { keepsOutTheSame, RULE_CHANGED, type Restriction } from "../../rules/restriction";
import { readRowFilter } from "../../upstream/publishing/publications";
import { changedMeanwhile, eventFor } from "../common/errors";
import type { Export } from "./export";
import type { TableEvent } from "./ledger";
import { recordEvents, type SourceScope } from "./scope";
import { stopTasks } from "./task-runner";

interface RulesScope {
  readonly worker: { readonly assignment: Assignment };
}

const rulesKeys = new WeakMap<Assignment, string>();

/** Equal for assignments that keep out the same, and empty for one that keeps out nothing. */
export function rulesKeyOf(assignment: Assignment): string {
  let key = rulesKeys.get(assignment);
  if (key !== undefined) return key;
  const rules = assignment.boundRules.filter(restricts);
  rulesKeys.set(assignment, (key = rules.length > 0 ? JSON.stringify(rules) : ""));
  return key;
}

/** False where the table surely has no rule, and has had none. */
export function isRuled({ worker }: RulesScope, { record, progress }: Export): boolean {
  const restriction =
    record.baseline?.restriction ?? record.copy?.baseline.restriction ?? progress.capture?.restriction;
  return Boolean(restriction) || rulesKeyOf(worker.assignment) !== "";
}

/** A table that has been dropped may have none. */
export async function readRulingsOf(
  { worker }: RulesScope,
  upstream: Connection,
  tables: readonly Export[],
  publishedOf: (table: Export) => readonly string[] | null | undefined = () => null,
): Promise<Map<Export, Ruling | TableError | undefined>> {
  const orders = tables.map((table) => {
    const { relationOid: oid, baseline, chosenAs, copy } = table.record;
    const formerNames = baseline ? [] : [chosenAs, ...chosenAs.ancestors].map(({ sqlName }) => sqlName);
    return { oid, earlier: (baseline ?? copy?.baseline)?.restriction, formerNames, published: publishedOf(table) };
  });
  const rulings = await readRulings(upstream, worker.assignment, orders);
  return new Map(tables.map((table) => [table, rulings.get(table.record.relationOid)]));
}

export function stillHolds(
  { worker }: RulesScope,
  { record }: Export,
  restriction: Restriction | undefined,
  ruling: Ruling | TableError | undefined,
): boolean {
  if (ruling) return !(ruling instanceof TableError) && keepsOutTheSame(restriction, ruling.restriction);
  // The last changes of a dropped table may pass, unless it got its first rule before they came.
  const lineage = [{ oid: record.relationOid, sqlName: lastKnownName(record) }];
  return Boolean(restriction) || matchRules(worker.assignment.boundRules.filter(restricts), lineage, []).length === 0;
}

/** Orders a refresh of those whose rows arrived under another restriction. */
export async function refreshOutdated(
  scope: SourceScope,
  rulings: ReadonlyMap<Export, Ruling | TableError | undefined>,
): Promise<void> {
  const events = [...rulings].flatMap(([table, ruling]): TableEvent[] => {
    const { baseline, state } = table.record;
    if (!ruling || !baseline || gapOf(state) || stillHolds(scope, table, baseline.restriction, ruling)) return [];
    return [[table, eventFor(RULE_CHANGED)]];
  });
  await recordEvents(scope, events);
}

/** Both sides of a table as `reader` sees it, which must have it locked. */
export async function readBaseline(
  scope: RulesScope,
  reader: Connection,
  table: Export,
  {
    published,
    ...side
  }: Pick<UpstreamSide, "shape" | "membership" | "appendOnly"> & { published: string[] | null | undefined },
): Promise<Baseline> {
  const ruling = (await readRulingsOf(scope, reader, [table], () => published)).get(table);
  if (!ruling) throw changedMeanwhile();
  if (ruling instanceof Error) throw ruling;
  const { restriction } = ruling;
  const { definition, leftOut } = await readArriving(reader, { oid: side.shape.oid, published }, restriction);
  const naming = await readNaming(reader, rulesOf(scope.worker.assignment));
  return baselineFrom({ ...side, definition, ...(restriction && { restriction, leftOut }) }, naming);
}

/** As the publication has it, which follows its columns through a rename. Reading it locks the table. */
export async function readRowFilterOf(
  { publications, ownsPublications }: Pick<SourceScope, "publications" | "ownsPublications">,
  reader: Connection,
  { shape, restriction }: Baseline,
): Promise<string | null> {
  if (ownsPublications && !restriction?.filterId) return null;
  const filter = await readRowFilter(reader, publications[0] ?? null, shape.oid);
  if (filter === null && restriction?.filterId) throw changedMeanwhile();
  return filter;
}

/** By baseline, the names that it was last found to fit. */
const namingsChecked = new WeakMap<Baseline, string>();

async function followNames(scope: SourceScope, tables: readonly Export[]): Promise<void> {
  const naming = await scope.connections.catalog((upstream) => readNaming(upstream, rulesOf(scope.worker.assignment)));
  const key = JSON.stringify([naming.schemas, [...naming.aliases]]);
  const misnamed = tables.filter(({ record: { baseline, state } }) => {
    const isAtRest = ["streaming", "catching_up", "held"].includes(state.name);
    if (!baseline || !isAtRest || (!changesNames(naming) && baseline.destination === baseline.definition)) return false;
    if (namingsChecked.get(baseline) === key) return false;
    if (!isDeepStrictEqual(project(baseline.definition, naming), baseline.destination)) return true;
    namingsChecked.set(baseline, key);
    return false;
  });
  const notice = "The table, or something that it needs, is to have another name in the destination.";
  await recordEvents(
    scope,
    misnamed.map((table) => [table, { type: "altered", notice }]),
  );
}

/** Takes out of the stream the tables whose rules or names have changed, and stops copies that began under other rules. */
export async function followRules(scope: SourceScope): Promise<void> {
  const tables = scope.ledger.exports.filter(({ state }) => state.name !== "dropped");
  const ruled = tables.filter((table) => isRuled(scope, table));
  if (ruled.length > 0) {
    const basisOf = ({ record, progress }: Export): unknown[] => [
      record.baseline,
      record.copy?.baseline,
      progress.capture,
    ];
    const before = new Map(ruled.map((table) => [table, basisOf(table)]));
    const rulings = await scope.connections.catalog((upstream) => readRulingsOf(scope, upstream, ruled));
    const outdated: Export[] = [];
    for (const [table, ruling] of rulings) {
      const copies = [table.progress.capture, table.record.copy?.baseline].flatMap((one) => one ?? []);
      // What has begun or committed meanwhile may be newer than this look.
      if (basisOf(table).some((part, at) => part !== before.get(table)?.[at])) rulings.delete(table);
      else if (copies.some(({ restriction }) => !stillHolds(scope, table, restriction, ruling))) outdated.push(table);
    }
    stopTasks(outdated);
    const dropped = { type: "copy_dropped", cause: "The table's rule has changed." } as const;
    await recordEvents(
      scope,
      outdated.map((table) => [table, dropped]),
    );
    // One may have begun again meanwhile.
    stopTasks(outdated);
    await refreshOutdated(scope, rulings);
  }
  await followNames(scope, tables);
}
