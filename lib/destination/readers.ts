import type { Connection } from "../postgres/connection";

export interface Reader {
  pid: number;
  transaction: string;
}

/** The users' transactions in this database that hold a snapshot now: all of them, or those that are `among` some. */
export function findReaders(connection: Connection, among?: readonly Reader[]): Promise<Reader[]> {
  return connection.rows<Reader>(
    `SELECT DISTINCT pid, virtualtransaction AS transaction FROM pg_stat_activity JOIN pg_locks USING (pid)
     WHERE datname = current_database() AND usesysid IS NOT NULL AND application_name NOT LIKE 'tidemark%'
       AND backend_xmin IS NOT NULL AND coalesce(virtualtransaction = ANY ($1::text[]), true)`,
    [among?.map(({ transaction }) => transaction) ?? null],
  );
}
