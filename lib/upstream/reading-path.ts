import type { Connection } from "../postgres/connection";
import { PINNED_SURROUNDINGS, enterSql, leaveSql, surroundingsOf } from "../postgres/surroundings";

export interface PlannedRead {
  /** What follows FROM. */
  relation: string;
  /** The table's definition's. */
  searchPath: string | null;
  /** It has values such as `regclass`. */
  namesObjects: boolean;
  rowFilter: string | null;
}

/**
 * Planning a SELECT parses the functions in the table's indexes, which may use names without a schema. So the rest of the
 * transaction gets the upstream's path, but not its time zone.
 *
 * Under that path an object's name would print without its schema, and might mean another object in the other database.
 * A row filter might call another function. Such a table is only planned once under the path, after which the session
 * remembers its indexes as parsed.
 */
export async function enterReadingPath(
  connection: Connection,
  { relation, searchPath, namesObjects, rowFilter }: PlannedRead,
): Promise<void> {
  const enter = enterSql({ ...PINNED_SURROUNDINGS, schemas: surroundingsOf(connection, searchPath).schemas });
  const staysPinned = namesObjects || rowFilter !== null;
  await connection.execute(staysPinned ? `${enter}; SELECT FROM ${relation} LIMIT 0; ${leaveSql()}` : enter);
}
