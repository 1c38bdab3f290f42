import pg from "pg";

export const SQLSTATE = {
  uniqueViolation: "23505",
  exclusionViolation: "23P01",
  dependentObjects: "2BP01",
  invalidDatabase: "3D000",
  undefinedSchema: "3F000",
  insufficientPrivilege: "42501",
  undefinedFunction: "42883",
  undefinedTable: "42P01",
  undefinedObject: "42704",
  limitExceeded: "54000",
  notInPrerequisiteState: "55000",
  objectInUse: "55006",
  lockNotAvailable: "55P03",
  /** Raised by our own fence in the destination. */
  fenced: "TM001",
} as const;

/** The server's own error, also where another wraps it. */
export function databaseErrorOf(error: unknown): pg.DatabaseError | undefined {
  if (error instanceof pg.DatabaseError) return error;
  return error instanceof Error ? databaseErrorOf(error.cause) : undefined;
}

export function sqlStateOf(error: unknown): string | undefined {
  return databaseErrorOf(error)?.code;
}

/** PostgreSQL reports an allocation of over 1 GB as an internal error, which only its routine tells from others. */
export function isTooLarge(error: unknown): boolean {
  const { code, routine = "" } = databaseErrorOf(error) ?? {};
  return code === SQLSTATE.limitExceeded || (code === "XX000" && /^(palloc|repalloc|MemoryContext)/.test(routine));
}

export function isUniquenessConflict(error: unknown): boolean {
  const state = sqlStateOf(error);
  return state === SQLSTATE.uniqueViolation || state === SQLSTATE.exclusionViolation;
}

/** A value or a row was refused, and not the statement. */
export function refusesRows(error: unknown): boolean {
  return /^2[23]/.test(sqlStateOf(error) ?? "");
}
