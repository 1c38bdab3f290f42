import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../domain/problem";
import type { Mapping } from "../../export/mapping";
import type { Change } from "../../pgoutput/messages";
import type { Connection } from "../../postgres/connection";
import { StatementError, runPipeline, type Statement } from "../../postgres/pipeline";
import { SQLSTATE, isUniquenessConflict, sqlStateOf } from "../../postgres/sqlstate";
import { enterSql, leaveSql, surroundingsOf } from "../../postgres/surroundings";
import type { TargetTable } from "../../schema/read/types";
import { finding } from "./statements";
import { planSteps, type Method, type Step } from "./steps";
import { planTable } from "./table-plan";

export interface TableChanges<Owner> {
  owner: Owner;
  target: TargetTable;
  mapping: Mapping;
  upstreamKey: readonly string[];
  /** All under one shape. They may be read several times. */
  changes: Iterable<Change>;
}

/** An error, and the table that it is about. */
export class TableFailure<Owner = unknown> extends Error {
  constructor(
    readonly owner: Owner,
    cause: unknown,
  ) {
    super(messageOf(cause), { cause });
  }
}

const LEAVE: Statement = { sql: leaveSql(), isKept: true };

interface Attempt<Owner> {
  table: TableChanges<Owner>;
  method: Method;
  steps: Step[];
}

function plan<Owner>(table: TableChanges<Owner>, method: Method): Attempt<Owner> {
  const { changes, target, mapping, upstreamKey } = table;
  try {
    const [first] = changes;
    const steps = first ? planSteps(planTable(first.relation, target, mapping, upstreamKey), changes, method) : [];
    return { table, method, steps };
  } catch (error) {
    throw new TableFailure(table.owner, error);
  }
}

const plannedAhead = new WeakMap<Iterable<Change>, Attempt<unknown>>();

/** Does now the planning that `applyChanges` would do for these very changes. What fails here fails again there. */
export function planAhead(table: TableChanges<unknown>): void {
  try {
    plannedAhead.set(table.changes, plan(table, "plain"));
  } catch {
    plannedAhead.delete(table.changes);
  }
}

function firstAttempt<Owner>(table: TableChanges<Owner>): Attempt<Owner> {
  const ahead = plannedAhead.get(table.changes);
  const { target, mapping, upstreamKey } = ahead?.table ?? {};
  const isCurrent =
    mapping === table.mapping && isDeepStrictEqual([target, upstreamKey], [table.target, table.upstreamKey]);
  return ahead && isCurrent ? { ...ahead, table } : plan(table, "plain");
}

function surrounded<Owner>(attempt: Attempt<Owner>, enter: Statement): Attempt<Owner> {
  const steps = attempt.steps.map((step) =>
    step.staysPinned ? { ...step, statements: [LEAVE, ...step.statements, enter] } : step,
  );
  return { ...attempt, steps };
}

/** Reads a table's row counts. Null if they show that the set-wise result is wrong. */
function driftOf(steps: readonly Step[], rowCounts: Iterator<number, undefined>): number | null {
  let drift = 0;
  let isWrong = false;
  for (const { statements, expectedRows, mustMatch } of steps) {
    const found = statements.reduce((sum) => sum + (rowCounts.next().value ?? 0), 0);
    if (expectedRows === null || found === expectedRows) continue;
    drift += Math.abs(found - expectedRows);
    isWrong ||= mustMatch === true;
  }
  return isWrong ? null : drift;
}

function enterStatement(connection: Connection): Statement {
  return { sql: enterSql(surroundingsOf(connection)), isKept: true };
}

/**
 * For a few changes, where a second round trip would be much of their delay. `commit` is to send the statements together
 * with the COMMIT, so they fail unless they meet no drift. Gives false, with the transaction rolled back, if
 * `applyChanges` has to find out what is the matter.
 */
export async function applyAndCommit<Owner>(
  connection: Connection,
  tables: readonly TableChanges<Owner>[],
  opening: readonly Statement[],
  commit: (statements: Statement[]) => Promise<void>,
): Promise<boolean> {
  const enter = enterStatement(connection);
  const statements = [...opening, enter];
  const owners = new Map<number, Owner>();
  for (const table of tables)
    for (const step of surrounded(firstAttempt(table), enter).steps)
      for (const statement of step.statements) {
        owners.set(statements.length, table.owner);
        statements.push(step.expectedRows === null ? statement : finding(step.expectedRows, statement));
      }
  try {
    await commit([...statements, LEAVE]);
    return true;
  } catch (error) {
    const owner = error instanceof StatementError ? owners.get(error.statementIndex) : undefined;
    if (owner === undefined) throw error;
    // A second wait would hold up the other tables twice as long.
    if (sqlStateOf(error) === SQLSTATE.lockNotAvailable) throw new TableFailure(owner, error);
    await connection.rollback();
    return false;
  }
}

/**
 * Writes the changes of several tables in the caller's transaction, usually in one round trip, and gives the drift of
 * those that met any. Tables have no order among themselves, since nothing in the destination ties one to another
 * while we write. `opening` is sent first, once.
 */
export async function applyChanges<Owner>(
  connection: Connection,
  tables: readonly TableChanges<Owner>[],
  opening: readonly Statement[] = [],
): Promise<Map<Owner, number>> {
  const enter = enterStatement(connection);
  let attempts = tables.map((table) => surrounded(firstAttempt(table), enter));
  let prefix: Statement[] = [...opening, { sql: "SAVEPOINT apply", isKept: true }, enter];

  // Each round moves at least one table to its next method, and there are only three.
  for (;;) {
    const owners = attempts.flatMap((attempt) =>
      attempt.steps.flatMap(({ statements }) => statements.map(() => attempt)),
    );
    const statements = attempts.flatMap(({ steps }) => steps.flatMap((step) => step.statements));
    const drift = new Map<Owner, number>();
    const wrong = new Set<Attempt<Owner>>();
    try {
      const rowCounts = (await runPipeline(connection, prefix.concat(statements, LEAVE))).slice(prefix.length).values();
      for (const attempt of attempts) {
        const count = driftOf(attempt.steps, rowCounts);
        if (count === null) wrong.add(attempt);
        else if (count > 0 && !attempt.table.mapping.keepsDeleted) drift.set(attempt.table.owner, count);
      }
    } catch (error) {
      const attempt = error instanceof StatementError ? owners[error.statementIndex - prefix.length] : undefined;
      if (!attempt) throw error;
      if (attempt.method === "in_order" || !isUniquenessConflict(error))
        throw new TableFailure(attempt.table.owner, error);
      wrong.add(attempt);
    }
    if (wrong.size === 0) return drift;
    attempts = attempts.map((attempt) =>
      wrong.has(attempt)
        ? surrounded(plan(attempt.table, attempt.method === "plain" ? "mending" : "in_order"), enter)
        : attempt,
    );
    prefix = [{ sql: "ROLLBACK TO apply" }, enter];
  }
}
