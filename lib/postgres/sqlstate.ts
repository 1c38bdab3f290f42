import pg from "pg";

export const SQLSTATE = {
  uniqueViolation: "23505",
  exclusionViolation: "23P01",
  readOnlyTransaction: "25006",
  invalidDatabase: "3D000",
  insufficientPrivilege: "42501",
  undefinedTable: "42P01",
  undefinedObject: "42704",
  notInPrerequisiteState: "55000",
  objectInUse: "55006",
  lockNotAvailable: "55P03",
  queryCanceled: "57014",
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
