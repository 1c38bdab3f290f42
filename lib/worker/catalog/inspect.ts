/** Compares tables that have been copied with their baselines. */
import { isDeepStrictEqual } from "node:util";
import { rowAffectingChanges } from "../../catalog/compare";
import { readShapes } from "../../catalog/shape";
import type { TableShape } from "../../catalog/types";
import type { Baseline, ExportRecord } from "../../destination/export-record";
import type { Problem } from "../../domain/problem";
import { readPublished, type Published } from "../../upstream/publications";
import { Stopped, schemaChanged } from "../errors";
import type { Export } from "../export";
import { baselineOf } from "../fitting";
import { announceTrouble, holding } from "../holding";
import type { Session } from "../session";

export async function readShapesOf(session: Session, tables: readonly Export[]): Promise<Map<number, TableShape>> {
  const oids = tables.map(({ record }) => record.relationOid);
  return oids.length > 0 ? session.servers.catalog((upstream) => readShapes(upstream, oids)) : new Map();
}

/** A table that is gone has no change of shape: what it sent before it went is still right. */
function shapeProblem(baseline: Baseline, shape: TableShape | undefined): Problem | null {
  const changes = shape ? rowAffectingChanges(baseline.shape, shape) : [];
  return changes.length > 0 ? schemaChanged(changes) : null;
}

function membershipProblem(baseline: Baseline, published: Published): Problem | null {
  if (published.members.get(baseline.shape.oid)?.signature === baseline.membership) return null;
  return {
    code: "publication_changed",
    message: "The table was taken out of its publication, or is now published differently, so changes may be missing.",
    hint: "A refresh repairs it. With a publication of your own, the table must be in it.",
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
}

/** Holds the tables whose rows may no longer be right, and moves the others' baselines past harmless changes. */
export async function inspectTables(session: Session, tables: readonly Export[]): Promise<void> {
  const subjects = tables.flatMap((table) => {
    const { baseline, needsRefresh, status } = table.record;
    return baseline && !needsRefresh && status !== "dropped" ? { table, baseline } : [];
  });
  if (subjects.length === 0) return;
  // Membership first: a table dropped between the two reads then counts as dropped, and not as unpublished.
  const published = await session.servers.catalog((upstream) => readPublished(upstream, session.publications));
  const shapes = await readShapesOf(
    session,
    subjects.map(({ table }) => table),
  );

  const findings = subjects.flatMap(({ table, baseline }): Finding | [] => {
    const current = shapes.get(table.record.relationOid);
    if (!current) return [];
    const problem = shapeProblem(baseline, current) ?? membershipProblem(baseline, published);
    // The digest stays that of the definition that the destination was given.
    const shape = { ...current, definitionDigest: baseline.shape.definitionDigest };
    return problem || !isDeepStrictEqual(shape, baseline.shape) ? { table, baseline, problem, shape } : [];
  });
  if (findings.length > 0) await recordFindings(session, findings);
}

async function recordFindings(session: Session, findings: Finding[]): Promise<void> {
  let standing = findings;
  const changeOf = ({ table, baseline, problem, shape }: Finding): Partial<ExportRecord> =>
    problem ? holding(table, problem) : { baseline: { ...baseline, shape } };
  await session.servers.writers.use(session.signal, (writer) =>
    session.ledger.update(writer, () => {
      // A refresh may have committed a newer baseline meanwhile.
      standing = findings.filter(
        ({ table, baseline }) => table.record.baseline === baseline && !table.record.needsRefresh,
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
