/** What the carriers of contents share. */
import type { NotCarried } from "../../../../domain/jobs/cutover";
import { messageOf } from "../../../../domain/problem";
import type { Connection } from "../../../../postgres/connection";
import { quoteIdentifier, quoteLiteral } from "../../../../postgres/quote";
import { isRefusal } from "../../../../schema/ddl/ddl-observer";
import { withoutDefaultGrants } from "../../../../schema/ddl/default-grants";

/** The destination's roles. */
export interface Roles {
  own: string;
  /** `isHeld`: ours has its privileges. */
  byName: ReadonlyMap<string, { isHeld: boolean; isSuperuser: boolean }>;
}

export interface Sides {
  /** The primary, since a standby has no unlogged rows. */
  upstream: Connection;
  upstreamRole: string;
  destination: Connection;
  roles: Roles;
  marks: Marks;
}

export async function readRoles(destination: Connection): Promise<Roles> {
  const rows = await destination.rows<{ name: string; isHeld: boolean; isSuperuser: boolean }>(
    `SELECT rolname AS name, pg_has_role(oid, 'USAGE') AS "isHeld", rolsuper AS "isSuperuser" FROM pg_roles`,
  );
  const { own } = await destination.row<{ own: string }>("SELECT current_user AS own");
  return { own, byName: new Map(rows.map((row) => [row.name, row])) };
}

/** As with the schema's grants, our role stands in for the upstream's unless the destination has one of that name. */
export function substituteRole(role: string, upstreamRole: string, roles: Roles): string {
  return role === upstreamRole && !roles.byName.has(role) ? roles.own : role;
}

export function quoteGrantee(role: string | null): string {
  return role === null ? "PUBLIC" : quoteIdentifier(role);
}

/** Another item's SQL may have created the role first. */
export function missingRole(role: string, loss: string): NotCarried {
  const creation = `BEGIN CREATE ROLE ${quoteIdentifier(role)}; EXCEPTION WHEN duplicate_object THEN END`;
  return {
    code: "missing_role",
    message: `The destination has no role ${quoteIdentifier(role)}, so ${loss} are left out.`,
    sql: `DO ${quoteLiteral(creation)};`,
  };
}

export function onUpstream(sql: string): string {
  return `-- Run this on the upstream:\n${sql}`;
}

/** In a transaction. If the server refuses the work, undoes it and gives the reason. */
export async function refusalOf(destination: Connection, work: () => Promise<unknown>): Promise<string | null> {
  await destination.execute("SAVEPOINT carry");
  try {
    await work();
    await destination.execute("RELEASE carry");
    return null;
  } catch (error) {
    if (!isRefusal(error)) throw error;
    await destination.execute("ROLLBACK TO carry; RELEASE carry");
    return messageOf(error);
  }
}

/** Runs `work` in a transaction, which is rolled back unless it `commits`. */
export async function inTransaction<Result>(
  destination: Connection,
  commits: boolean,
  work: () => Promise<Result>,
): Promise<Result> {
  if (commits) return destination.transaction(work);
  await destination.execute("BEGIN");
  return work().finally(() => destination.rollback());
}

/**
 * Remembers what a cutover has put into the destination, in the transaction that puts it there. A later try may replace
 * or remove that, and nothing else.
 */
export class Marks {
  private constructor(
    private readonly destination: Connection,
    private readonly sourceId: string,
    private exists: boolean,
  ) {}

  static async open(destination: Connection, sourceId: string): Promise<Marks> {
    const found = await destination.execute("SELECT WHERE to_regclass('tidemark.carried') IS NOT NULL");
    return new Marks(destination, sourceId, found > 0);
  }

  /** Outside a transaction, before the first is added. */
  async prepare(): Promise<void> {
    if (this.exists) return;
    await this.destination.execute(
      withoutDefaultGrants(
        "CREATE TABLE IF NOT EXISTS tidemark.carried (source_id uuid, kind text, key text, PRIMARY KEY (source_id, kind, key))",
      ),
    );
    this.exists = true;
  }

  async among(kind: string, keys: readonly (string | number)[]): Promise<Set<string>> {
    if (!this.exists || keys.length === 0) return new Set();
    const rows = await this.destination.rows<{ key: string }>(
      "SELECT key FROM tidemark.carried WHERE source_id = $1 AND kind = $2 AND key = ANY ($3)",
      [this.sourceId, kind, keys],
    );
    return new Set(rows.map(({ key }) => key));
  }

  async add(kind: string, keys: readonly (string | number)[]): Promise<void> {
    await this.destination.execute(
      "INSERT INTO tidemark.carried SELECT $1, $2, unnest($3::text[]) ON CONFLICT DO NOTHING",
      [this.sourceId, kind, keys],
    );
  }

  async remove(kind: string, keys: readonly (string | number)[]): Promise<void> {
    await this.destination.execute(
      "DELETE FROM tidemark.carried WHERE source_id = $1 AND kind = $2 AND key = ANY ($3)",
      [this.sourceId, kind, keys],
    );
  }

  async clear(): Promise<void> {
    if (this.exists)
      await this.destination.execute("DELETE FROM tidemark.carried WHERE source_id = $1", [this.sourceId]);
  }
}
