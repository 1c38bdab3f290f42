/** Compares tables that have been copied with their baselines. */
import { isDeepStrictEqual } from "node:util";
import { chunksOf } from "../../../domain/chunks";
import type { Problem } from "../../../domain/problem";
import type { Baseline, ExportRecord } from "../../../export/record";
import { rowAffectingChanges } from "../../../schema/diff/compare";
import { findRedefined } from "../../../schema/read/redefinitions";
import { readShapes } from "../../../schema/read/shape";
import type { TableShape } from "../../../schema/read/types";
import {
  isSameMembership,
  mayHaveBeenUnlogged,
  readPublished,
  type Published,
} from "../../../upstream/publishing/publications";
import { Stopped, schemaChanged } from "../../common/errors";
import { baselineOf } from "../../ledger/compatibility";
import type { Export } from "../../ledger/export";
import { announceTrouble, holding } from "../../ledger/holding";
import type { Session } from "../../runtime/session";
import { changeKey } from "../../tasks/schema-change/examine";

/** Bounds the memory of an inspection, and how long others wait for the catalog's connection. */
const INSPECTED_AT_ONCE_MAX = 1000;

export async function readShapesOf(session: Session, tables: readonly Export[]): Promise<Map<number, TableShape>> {
  const oids = tables.map(({ record }) => record.relationOid);
  return oids.length > 0 ? session.connections.catalog((upstream) => readShapes(upstream, oids)) : new Map();
}

export function changeNoticed(changes: readonly string[]): Problem {
  const problem = schemaChanged(changes.length > 0 ? changes : ["The table's definition changed."]);
  return { ...problem, hint: "Tidemark is following the change." };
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

export async function findShapeChanges(session: Session, tables: readonly Export[]): Promise<Map<Export, Problem>> {
  const shapes = await readShapesOf(session, tables);
  const problems = new Map<Export, Problem>();
  for (const table of tables) {
    const problem = shapeProblem(baselineOf(table), shapes.get(table.record.relationOid));
    if (problem) problems.set(table, problem);
  }
  return problems;
}

interface Finding {
  table: Export;
  baseline: Baseline;
  problem: Problem | null;
  shape: TableShape;
  membership: string;
}

/** Takes the tables that changed out of the stream, and moves the others' baselines past harmless changes. */
export async function inspectTables(session: Session, tables: readonly Export[]): Promise<void> {
  const findings: Finding[] = [];
  for (const some of chunksOf(tables, INSPECTED_AT_ONCE_MAX)) findings.push(...(await findingsAmong(session, some)));
  // As one, since tables that were altered together are followed together.
  if (findings.length > 0) await recordFindings(session, findings);
}

async function findingsAmong(session: Session, tables: readonly Export[]): Promise<Finding[]> {
  const subjects = tables.flatMap((table) => {
    const { baseline, needsRefresh, status, proposal } = table.record;
    // A table that is being reshaped reads its shape itself, unless it waits for approval of what it read.
    const isWatched = table.isReshaping ? Boolean(proposal) : !needsRefresh && status !== "dropped";
    return baseline && isWatched ? { table, baseline } : [];
  });
  if (subjects.length === 0) return [];
  const oids = subjects.map(({ table }) => table.record.relationOid);
  // Membership first: a table dropped between the two reads then counts as dropped, and not as unpublished.
  const published = await session.connections.catalog((upstream) =>
    readPublished(upstream, session.publications, oids),
  );
  const shapes = await session.connections.catalog((upstream) => readShapes(upstream, oids));
  const redefined = await session.connections.catalog((upstream) =>
    findRedefined(
      upstream,
      subjects.map(({ baseline }) => baseline.definition),
    ),
  );

  return subjects.flatMap(({ table, baseline }): Finding | [] => {
    const shape = shapes.get(table.record.relationOid);
    if (!shape) return [];
    const membership = published.members.get(shape.oid)?.signature ?? baseline.membership;
    if (table.isReshaping) {
      const isOutdated = table.record.proposal && table.record.proposal.key !== changeKey(baseline.shape, shape);
      return isOutdated ? { table, baseline, problem: changeNoticed([]), shape, membership } : [];
    }
    const problem =
      shapeProblem(baseline, shape) ??
      membershipProblem(baseline, shape, published) ??
      (redefined.has(baseline.definition) ? changeNoticed([]) : null);
    const isSame = membership === baseline.membership && isDeepStrictEqual(shape, baseline.shape);
    return problem || !isSame ? { table, baseline, problem, shape, membership } : [];
  });
}

async function recordFindings(session: Session, findings: Finding[]): Promise<void> {
  let standing = findings;
  const changeOf = ({ table, baseline, problem, shape, membership }: Finding): Partial<ExportRecord> =>
    problem ? holding(table, problem) : { baseline: { ...baseline, shape, membership } };
  await session.connections.writers.use(session.signal, (writer) =>
    session.ledger.update(writer, () => {
      // A refresh may have committed a newer baseline meanwhile.
      standing = findings.filter(
        ({ table, baseline, problem }) =>
          table.record.baseline === baseline && !table.record.needsRefresh && (problem !== null || !table.isReshaping),
      );
      return { changes: standing.map((finding) => [finding.table, changeOf(finding)]) };
    }),
  );
  for (const { table, problem } of standing) {
    if (!problem) continue;
    if (table.task?.kind === "drain") table.task.controller.abort(new Stopped());
    announceTrouble(session, table, problem);
  }
}
