/** Compares tables that have been copied with their baselines. */
import { isDeepStrictEqual } from "node:util";
import { chunksOf } from "../../domain/chunks";
import type { Problem } from "../../domain/problem";
import type { ExportEvent } from "../../export/events";
import { shapeKeyOf } from "../../export/plan";
import { withoutHiddenTypes, type Baseline } from "../../export/record";
import type { ExportState } from "../../export/states";
import { rowAffectingChanges } from "../../schema/diff/compare";
import { findRedefined } from "../../schema/read/redefinitions";
import { readShapes } from "../../schema/read/shape";
import type { TableShape } from "../../schema/read/types";
import {
  isSameMembership,
  mayHaveBeenUnlogged,
  readPublished,
  type Published,
} from "../../upstream/publishing/publications";
import { eventFor, schemaChanged } from "../common/errors";
import { baselineOf, type Export } from "./export";
import type { SourceScope } from "./scope";
import { stopTasks } from "./task-runner";

/** Bounds the memory of an inspection, and how long others wait for the catalog's connection. */
const INSPECTED_AT_ONCE_MAX = 1000;

export type InspectionScope = Pick<SourceScope, "connections" | "ledger" | "signal" | "publications">;

export async function readShapesOf(
  scope: InspectionScope,
  tables: readonly Export[],
): Promise<Map<number, TableShape>> {
  const oids = tables.map(({ record }) => record.relationOid);
  return oids.length > 0 ? scope.connections.catalog((upstream) => readShapes(upstream, oids)) : new Map();
}

export function changeNoticed(changes: readonly string[]): Problem {
  return schemaChanged(changes.length > 0 ? changes : ["The table's definition changed."]);
}

/** A table that is gone has no change of shape: what it sent before it went is still right. */
function shapeProblem(baseline: Baseline, shape: TableShape | undefined): Problem | null {
  if (!shape) return null;
  const changes = rowAffectingChanges(baseline.shape, shape);
  return changes.length > 0 || shape.definitionDigest !== baseline.shape.definitionDigest
    ? changeNoticed(changes)
    : null;
}

function membershipProblem(baseline: Baseline, shape: TableShape, published: Published): Problem | null {
  const membership = published.members.get(baseline.shape.oid);
  if (!isSameMembership(baseline.membership, membership))
    return {
      code: "publication_changed",
      message:
        "The table was taken out of its publication, or is now published differently, so changes may be missing.",
      hint: "A refresh repairs it. With a publication of your own, the table must be in it.",
    };
  if (!mayHaveBeenUnlogged(baseline.shape, shape, membership)) return null;
  return {
    code: "publication_changed",
    message: "The table was rewritten, as it is when it has been unlogged for a while, so changes may be missing.",
    hint: "A refresh repairs it. A table that its publication names cannot be unlogged, and is spared this.",
  };
}

export async function findShapeChanges(
  scope: InspectionScope,
  tables: readonly Export[],
): Promise<Map<Export, Problem>> {
  const shapes = await readShapesOf(scope, tables);
  const problems = new Map<Export, Problem>();
  for (const table of tables) {
    const problem = shapeProblem(baselineOf(table), shapes.get(table.record.relationOid));
    if (problem) problems.set(table, problem);
  }
  return problems;
}

interface Finding {
  table: Export;
  /** What it was made against. */
  baseline: Baseline;
  event: ExportEvent;
}

/** Takes the tables that changed out of the stream, and moves the others' baselines past harmless changes. */
export async function inspectTables(scope: InspectionScope, tables: readonly Export[]): Promise<void> {
  const findings: Finding[] = [];
  for (const some of chunksOf(tables, INSPECTED_AT_ONCE_MAX)) findings.push(...(await findingsAmong(scope, some)));
  if (findings.length === 0) return;
  // As one, since tables that were altered together are followed together.
  await scope.connections.writers.use(scope.signal, (writer) =>
    scope.ledger.update(writer, () => {
      // A refresh may have committed a newer baseline meanwhile.
      const standing = findings.filter(({ table, baseline }) => table.record.baseline === baseline);
      return { events: standing.map(({ table, event }) => [table, event]) };
    }),
  );
  stopTasks(
    findings.flatMap(({ table, event }) =>
      event.type !== "altered_harmlessly" && (table.task?.kind === "catch_up" || table.task?.kind === "align")
        ? table
        : [],
    ),
  );
}

/** A table that is changing, or is to be refreshed, reads its shape itself. */
const WATCHED: readonly ExportState["name"][] = ["streaming", "catching_up", "held", "awaiting_approval"];

async function findingsAmong(scope: InspectionScope, tables: readonly Export[]): Promise<Finding[]> {
  const subjects = tables.flatMap((table) => {
    const { baseline, state } = table.record;
    return baseline && WATCHED.includes(state.name) ? { table, baseline } : [];
  });
  if (subjects.length === 0) return [];
  const oids = subjects.map(({ table }) => table.record.relationOid);
  // Membership first: a table dropped between the two reads then counts as dropped, and not as unpublished.
  const published = await scope.connections.catalog((upstream) => readPublished(upstream, scope.publications, oids));
  const shapes = await scope.connections.catalog((upstream) => readShapes(upstream, oids));
  const redefined = await scope.connections.catalog((upstream) =>
    findRedefined(
      upstream,
      subjects.map(({ baseline }) => baseline.definition),
    ),
  );

  const eventOf = ({ state }: Export, baseline: Baseline, shape: TableShape): ExportEvent | null => {
    if (state.name === "awaiting_approval")
      return state.plan.shapeKey === shapeKeyOf(baseline.shape, shape) ? null : eventFor(changeNoticed([]));
    if (!WATCHED.includes(state.name)) return null;
    const problem =
      shapeProblem(baseline, shape) ??
      membershipProblem(baseline, shape, published) ??
      (redefined.has(baseline.definition) ? changeNoticed([]) : null);
    if (problem) return eventFor(problem);
    const membership = published.members.get(shape.oid)?.signature ?? baseline.membership;
    const kept = withoutHiddenTypes(shape, baseline.restriction);
    if (membership === baseline.membership && isDeepStrictEqual(kept, baseline.shape)) return null;
    return { type: "altered_harmlessly", from: baseline, baseline: { ...baseline, shape: kept, membership } };
  };
  return subjects.flatMap(({ table, baseline }) => {
    const shape = shapes.get(table.record.relationOid);
    const event = shape && eventOf(table, baseline, shape);
    return event ? { table, baseline, event } : [];
  });
}
