/** What the carriers of contents share. */
import type pg from "pg";
import type { NotCarried, Remedy } from "../../../../domain/jobs/cutover";
import type { Assignment } from "../../../../domain/source/assignment";
import { isReverse } from "../../../../domain/source/move";
import type { Connection } from "../../../../postgres/connection";
import { quoteIdentifier, quoteLiteral } from "../../../../postgres/quote";
import { isRefusal } from "../../../../schema/ddl/ddl-observer";
import { withoutDefaultGrants } from "../../../../schema/ddl/default-grants";
import { silenced } from "../../../../schema/dump/event-triggers";
import type { Action } from "../../../../schema/dump/plan-types";
import { substituteRole } from "../../../../schema/dump/roles";
import type { JobSession } from "../../job-session";

/** The destination's roles, by their plain names. */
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

/** A pass that only finds out, in a transaction that has what the cutover is yet to install. */
export interface Trial {
  /** The statements that make those objects by hand. */
  creationSql(isWanted: (object: Action["object"]) => boolean): string;
}

/** The user runs `sql` once the trial is rolled back, and so may have to make its subject first. */
export function afterCreation(
  trial: Trial | null,
  isSubject: (object: Action["object"]) => boolean,
  sql: string,
): string {
  return (trial?.creationSql(isSubject) ?? "") + sql;
}

export async function readRoles(destination: Connection): Promise<Roles> {
  const rows = await destination.rows<{ name: string; isHeld: boolean; isSuperuser: boolean }>(
    `SELECT rolname AS name, pg_has_role(oid, 'USAGE') AS "isHeld", rolsuper AS "isSuperuser" FROM pg_roles`,
  );
  const { own } = await destination.row<{ own: string }>("SELECT current_user AS own");
  return { own, byName: new Map(rows.map((row) => [row.name, row])) };
}

/** Gives `work` the primary, and what it must know of the destination. Outside a transaction. */
export function withSides<Result>(
  session: JobSession,
  destination: Connection,
  signal: AbortSignal,
  work: (sides: Sides) => Promise<Result>,
): Promise<Result> {
  return session.connections.primaries.use(signal, async (upstream) => {
    const { role } = await upstream.row<{ role: string }>("SELECT current_user AS role");
    const marks = await Marks.open(destination, session.worker.assignment);
    return work({ upstream, upstreamRole: role, destination, roles: await readRoles(destination), marks });
  });
}

export function ourRoleFor(role: string, upstreamRole: string, { own, byName }: Roles): string {
  return substituteRole(role, { role: upstreamRole }, { role: own, roles: byName });
}

export function quoteGrantee(role: string | null): string {
  return role === null ? "PUBLIC" : quoteIdentifier(role);
}

/** Another item's SQL may have created the role first. */
export function createRoleSql(role: string): string {
  return `DO ${quoteLiteral(`BEGIN CREATE ROLE ${quoteIdentifier(role)}; EXCEPTION WHEN duplicate_object THEN END`)};`;
}

export function missingRole(role: string, loss: string): NotCarried {
  return {
    code: "missing_role",
    message: `The destination has no role ${quoteIdentifier(role)}, so ${loss} are left out.`,
    sql: createRoleSql(role),
  };
}

/** For a refusal whose cause Tidemark cannot tell from the server's words. */
export const REMOVE_THE_CAUSE: Remedy = {
  text: "Run the SQL of any other item about the same object. If this one stays, remove the cause that the server gives.",
};

export function onUpstream(sql: string): string {
  return `-- Run this on the upstream:\n${sql}`;
}

/** In a transaction. If the server refuses the work, undoes it and gives its error. */
export async function refusalOf(
  destination: Connection,
  work: () => Promise<unknown>,
): Promise<pg.DatabaseError | null> {
  await destination.execute("SAVEPOINT carry");
  try {
    await work();
    await destination.execute("RELEASE carry");
    return null;
  } catch (error) {
    if (!isRefusal(error)) throw error;
    await destination.execute("ROLLBACK TO carry; RELEASE carry");
    return error;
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
    private readonly isReturn: boolean,
  ) {}

  static async open(destination: Connection, { id, move }: Pick<Assignment, "id" | "move">): Promise<Marks> {
    const found = await destination.execute("SELECT WHERE to_regclass('tidemark.carried') IS NOT NULL");
    return new Marks(destination, id, found > 0, isReverse(move));
  }

  /** Outside a transaction, before the first is added. */
  async prepare(): Promise<void> {
    if (this.exists) return;
    await this.destination.execute(
      silenced(
        this.destination,
        withoutDefaultGrants(
          this.destination,
          "CREATE TABLE IF NOT EXISTS tidemark.carried (source_id uuid, kind text, key text, PRIMARY KEY (source_id, kind, key))",
        ),
      ),
    );
    this.exists = true;
  }

  /** For a kind that a cutover carries whole: all that the old database has of it went to the new one. */
  async amongCarriedWhole(kind: string, keys: readonly (string | number)[]): Promise<Set<string>> {
    return this.isReturn ? new Set(keys.map(String)) : this.among(kind, keys);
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
