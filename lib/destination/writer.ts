import type { Definition } from "../domain/source/definition";
import { Connection, type ConnectionOptions, type Settings } from "../postgres/connection";
import type { Statement } from "../postgres/pipeline";
import { SQLSTATE, sqlStateOf } from "../postgres/sqlstate";
import { passWriteRefusal } from "./write-refusal";

const WRITER_SETTINGS = {
  // Short, because all other tables wait while one is found to be locked.
  lock_timeout: "500ms",
  // A batch's keys are best looked up in an index that is mostly in memory.
  random_page_cost: "1.1",
  enable_mergejoin: "off",
  work_mem: "32MB",
};

const skipsTriggers = new WeakSet<Connection>();

/** A statement, and not `set_config`: Supabase lets its roles make the setting in this way alone. */
async function trySkippingTriggers(connection: Connection): Promise<boolean> {
  try {
    await connection.execute("SET session_replication_role = replica");
    return true;
  } catch (error) {
    if (sqlStateOf(error) === SQLSTATE.insufficientPrivilege) return false;
    throw error;
  }
}

/** Tries it, since managed services allow the setting in ways that no privilege function shows. Call outside a transaction. */
export async function canSkipTriggers(connection: Connection): Promise<boolean> {
  await connection.execute("BEGIN");
  return trySkippingTriggers(connection).finally(() => connection.rollback());
}

/** A connection that writes replicated rows: durably, and where the role may, without firing triggers or cascades. */
export async function openWriter(url: string, options: ConnectionOptions): Promise<Connection> {
  const writer = await Connection.open(url, { ...options, settings: { ...WRITER_SETTINGS, ...options.settings } });
  await passWriteRefusal(writer);
  // Stronger levels, which wait for the destination's own standbys, are kept.
  await writer.execute(
    "SELECT set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), false)",
  );
  if (await trySkippingTriggers(writer)) skipsTriggers.add(writer);
  return writer;
}

/** A reverse source finds its destination read-only before it has recorded that. */
export function settingsForWrites({ destination_writes }: Pick<Definition, "destination_writes">): Settings {
  return destination_writes === "refused" ? { default_transaction_read_only: "off" } : {};
}

export function firesTriggers(writer: Connection): boolean {
  return !skipsTriggers.has(writer);
}

/** Deferrable keys hold duplicates in the middle of an upstream transaction, so they are checked at its end. */
export const BEGIN_WRITING: readonly Statement[] = [
  { sql: "BEGIN", isKept: true },
  { sql: "SET CONSTRAINTS ALL DEFERRED", isKept: true },
];
