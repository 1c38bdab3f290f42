import type { Problem } from "../../../domain/problem";
import { databaseErrorOf, isUniquenessConflict } from "../../../postgres/sqlstate";
import type { TableDefinition } from "../../../schema/read/definition-types";
import { judgeError } from "../../common/errors";
import { baselineOf, type Export } from "../../ledger/export";
import { changeNoticed, readShapesOf } from "../../ledger/inspect";
import type { TaskContext } from "../context";

/** Whether the rule that refused an upstream row is the upstream's own, which must then have been lifted for a while. */
async function wasLifted(session: TaskContext, definition: TableDefinition, error: unknown): Promise<boolean> {
  const { code, constraint, column } = databaseErrorOf(error) ?? {};
  if (code === "23502") return definition.columns.some(({ name, notNull }) => notNull && name === column);
  // A partition's bounds have no name.
  if (code === "23514" && constraint === undefined) return definition.partitionOf !== null;
  if (code === "23514")
    return (
      definition.checks.some(({ name }) => name === constraint) ||
      definition.prerequisites.some(({ kind, signature }) => kind === "domain check" && signature === constraint)
    );
  // A stray row in the destination also breaks a unique index, so only one that was built anew counts.
  const index = definition.indexes.find(({ name }) => name === constraint);
  const sql = "SELECT FROM pg_index WHERE indexrelid = $1";
  return (
    index !== undefined && (await session.connections.catalog((upstream) => upstream.execute(sql, [index.oid]))) === 0
  );
}

/** A constraint or type that refuses a row may be one that the upstream has changed, if only for a while. */
export async function explainRefusal(session: TaskContext, table: Export, error: unknown): Promise<Problem> {
  const { problem } = judgeError(error);
  if (problem.code !== "constraint_violated" && problem.code !== "value_rejected") return problem;
  const baseline = baselineOf(table);
  if (baseline.appendOnly && !table.record.keepsRows && isUniquenessConflict(error))
    return {
      code: "incomplete_change",
      message: "A row of this append-only table is in the way of a new one, so the upstream has updated or deleted it.",
      hint: "Tidemark refreshes the table.",
    };
  const shape = (await readShapesOf(session, [table])).get(table.record.relationOid);
  if (!shape) return problem;
  const hasChanged = shape.definitionDigest !== baseline.shape.definitionDigest;
  return hasChanged || (await wasLifted(session, baseline.destination, error)) ? changeNoticed([]) : problem;
}
