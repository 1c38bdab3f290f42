import pg from "pg";

export interface DialOptions {
  applicationName: string;
  /** Opens a walsender for the database, which takes replication commands and SQL without parameters. */
  replication?: boolean;
}

const CONNECT_TIMEOUT_MS = 10_000;

export async function dial(url: string, options: DialOptions): Promise<pg.Client> {
  const client = new pg.Client({
    connectionString: url,
    application_name: options.applicationName,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    ...(options.replication ? { replication: "database" } : {}),
  });
  await client.connect();
  return client;
}
