/**
 * The statements of a schema change depend on the destination's catalog between its steps, and on what the server accepts.
 * So they are known only by running them: for real, or in a rehearsal that is rolled back.
 */
import pg from "pg";
import type { Connection } from "../../postgres/connection";
import { refusesRows } from "../../postgres/sqlstate";

/** SQLSTATEs that are about the statement or the rows. Others, such as a lock's timeout, pass through as they are. */
const REFUSED = /^(0A|22|23|2B|2F|38|39|3F|42|54|P0|55000|58P01)/;
/** What only a rehearsal meets: an enum label that is not committed, and its limit on a statement's time. */
const REHEARSAL_REFUSED = /^(55P04|57014)/;

/** These say nothing against a statement itself: a view is in its way, say, or a privilege is missing. */
export const OBSTRUCTED = /^(0A|2B|42501|55P04|57014)/;

export const UNDO_ATTEMPT = "ROLLBACK TO attempt; RELEASE attempt";

/** A statement that is only obstructed counts as run, since the user may clear its way before it really is. */
export interface Rehearsal {
  /** After one such, any other refusal may be its consequence. */
  isObstructed: boolean;
}

export interface DdlObserver {
  rehearsal: Rehearsal | null;
  /** May throw, to have the transaction rolled back. */
  ran(statements: readonly string[]): void;
}

const observers = new WeakMap<Connection, DdlObserver | null>();

export function observerOf(destination: Connection): DdlObserver | null {
  return observers.get(destination) ?? null;
}

/** Null leaves `work` unobserved. */
export async function observingDdl<Result>(
  destination: Connection,
  observer: DdlObserver | null,
  work: () => Promise<Result>,
): Promise<Result> {
  const outer = observerOf(destination);
  observers.set(destination, observer);
  try {
    return await work();
  } finally {
    observers.set(destination, outer);
  }
}

export function isRefusal(error: unknown): error is pg.DatabaseError {
  return error instanceof pg.DatabaseError && REFUSED.test(error.code ?? "");
}

/** In a transaction: gives the error if the statements were refused, and then undoes them. */
export async function refusalOf(destination: Connection, sql: string): Promise<pg.DatabaseError | null> {
  try {
    await destination.execute(`SAVEPOINT attempt; ${sql}; RELEASE attempt`);
    return null;
  } catch (error) {
    if (!(error instanceof pg.DatabaseError)) throw error;
    const state = error.code ?? "";
    if (!REFUSED.test(state) && !(observerOf(destination)?.rehearsal && REHEARSAL_REFUSED.test(state))) throw error;
    await destination.execute(UNDO_ATTEMPT);
    return error;
  }
}

/** In a transaction: tells whether the statements were accepted, and otherwise undoes them. */
export async function attempt(destination: Connection, sql: string): Promise<boolean> {
  return (await refusalOf(destination, sql)) === null;
}

async function rehearseStatement(destination: Connection, rehearsal: Rehearsal, sql: string): Promise<void> {
  const refusal = await refusalOf(destination, sql);
  if (!refusal) return;
  // Rows that are refused would have been merged by then.
  if (!rehearsal.isObstructed && !OBSTRUCTED.test(refusal.code ?? "") && !refusesRows(refusal)) throw refusal;
  rehearsal.isObstructed = true;
}

/** In one round trip, and outside a transaction as one. `scriptOf` adds what they are to run under. */
export async function runDdl(
  destination: Connection,
  statements: readonly string[],
  scriptOf = (some: readonly string[]): string => some.join(";\n"),
): Promise<void> {
  if (statements.length === 0) return;
  const observer = observerOf(destination);
  if (!observer?.rehearsal) await destination.execute(scriptOf(statements));
  else for (const one of statements) await rehearseStatement(destination, observer.rehearsal, scriptOf([one]));
  observer?.ran(statements);
}

/** For statements that only the user's own objects can refuse. In a rehearsal they count as run, whatever came of them. */
export async function runReadersDdl(
  destination: Connection,
  statements: readonly string[],
  script: string,
): Promise<void> {
  if (statements.length === 0) return;
  const observer = observerOf(destination);
  await (observer?.rehearsal ? attempt(destination, script) : destination.execute(script));
  observer?.ran(statements);
}
