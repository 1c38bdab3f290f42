/**
 * Keeps the destination read-only for all but Tidemark. The setting is the database's, so it lasts until the last source
 * that wants it lets go, or until a cutover of any of them switches to the destination.
 */
import { someNames } from "../domain/format";
import type { Connection } from "../postgres/connection";
import { parseConnectionString } from "../postgres/connection-string";
import {
  alterReadOnly,
  endEarlierSessions,
  listOverridingRoles,
  listUnendable,
  meansReadOnly,
  ownsDatabase,
  READ_ONLY,
  readReadOnlySetting,
} from "../postgres/read-only";
import { mayReadOwnTable } from "./progress/own-tables";

export const WRITE_REFUSALS_SCHEMA_SQL = `CREATE TABLE tidemark.write_refusals (
  source_id uuid REFERENCES tidemark.sources ON DELETE CASCADE,
  reason text,
  previous text,
  has_ended_sessions boolean NOT NULL DEFAULT false,
  PRIMARY KEY (source_id, reason)
)`;

export type RefusalReason = "definition" | "cutover";

const BEGIN = "BEGIN READ WRITE; LOCK tidemark.write_refusals IN EXCLUSIVE MODE";
const OWN = "source_id = $1 AND reason = coalesce($2, reason)";

export async function isRefusingWrites(destination: Connection): Promise<boolean> {
  if (!(await mayReadOwnTable(destination, "write_refusals"))) return false;
  return (await destination.execute("SELECT FROM tidemark.write_refusals LIMIT 1")) > 0;
}

/** Lets this session write where the setting is Tidemark's. One that an administrator made is obeyed. */
export async function passWriteRefusal(destination: Connection): Promise<void> {
  if (destination.isReadOnly && (await isRefusingWrites(destination)))
    await destination.execute(`SET ${READ_ONLY} = off`);
}

export async function whyWritesCannotBeRefused(
  destination: Connection,
  url: string,
): Promise<{ message: string; hint: string } | null> {
  if (parseConnectionString(url).sessionKind === "read-write")
    return {
      message: "With target_session_attrs=read-write, Tidemark could not reach a read-only destination.",
      hint: "Use target_session_attrs=primary.",
    };
  if (!(await ownsDatabase(destination)))
    return {
      message: "Only the destination database's owner may make it read-only.",
      hint: "Make Tidemark's role its owner, or a member of the owner.",
    };
  // A superuser can write whatever the setting is.
  const staying = (await listUnendable(destination)).filter(({ isSuperuser }) => !isSuperuser);
  if (staying.length > 0)
    return {
      message: `Tidemark's role may not end the destination's sessions of ${someNames([...new Set(staying.map(({ role }) => role))])}, which could go on writing.`,
      hint: "End them, or GRANT pg_signal_backend to it.",
    };
  const overriding = await listOverridingRoles(destination);
  if (overriding.length === 0) return null;
  return {
    message: `These roles have a ${READ_ONLY} of their own, and could write to the destination: ${someNames(overriding.map(({ role }) => role))}.`,
    hint: `Run there: ${overriding.map(({ sql }) => sql).join(" ")}`,
  };
}

/** May be repeated, and then sets nothing again: another source's cutover may have switched to the destination. */
export async function refuseWrites(destination: Connection, sourceId: string, reason: RefusalReason): Promise<void> {
  const own = [sourceId, reason];
  if (await destination.execute(`SELECT FROM tidemark.write_refusals WHERE ${OWN} AND has_ended_sessions`, own)) return;
  await destination.transaction(async () => {
    const [other] = await destination.rows<{ previous: string | null }>("SELECT previous FROM tidemark.write_refusals");
    await destination.execute("INSERT INTO tidemark.write_refusals VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", [
      ...own,
      other ? other.previous : await readReadOnlySetting(destination),
    ]);
    await alterReadOnly(destination, "on");
  }, BEGIN);
  await endEarlierSessions(destination);
  await destination.execute(`UPDATE tidemark.write_refusals SET has_ended_sessions = true WHERE ${OWN}`, own);
}

/** Puts back what the database had, unless another reason still stands. A null `reason` is each of the source's. */
export async function endWriteRefusal(
  destination: Connection,
  sourceId: string,
  reason: RefusalReason | null,
): Promise<void> {
  const [own] = await destination.rows<{ previous: string | null }>(
    `SELECT previous FROM tidemark.write_refusals WHERE ${OWN}`,
    [sourceId, reason],
  );
  if (!own) return;
  const isLifted = await destination.transaction(async () => {
    await destination.execute(`DELETE FROM tidemark.write_refusals WHERE ${OWN}`, [sourceId, reason]);
    if (meansReadOnly(own.previous) || (await isRefusingWrites(destination))) return false;
    if (!meansReadOnly(await readReadOnlySetting(destination))) return false;
    await alterReadOnly(destination, own.previous);
    return true;
  }, BEGIN);
  if (isLifted) await endEarlierSessions(destination);
}

/**
 * Makes the destination writable, whichever source has kept it read-only. The records go last, so that it may be repeated.
 * `isOwed` is for a setting that has no record. Tells whether there was anything to do.
 */
export async function switchToWrites(destination: Connection, sourceId: string, isOwed: boolean): Promise<boolean> {
  const isOwn = await destination.execute("SELECT FROM tidemark.write_refusals WHERE source_id = $1", [sourceId]);
  const isSet = meansReadOnly(await readReadOnlySetting(destination));
  if (!isOwn && !(isSet && (isOwed || (await isRefusingWrites(destination))))) return false;
  await destination.transaction(async () => {
    await destination.execute("UPDATE tidemark.write_refusals SET previous = NULL");
    await alterReadOnly(destination, null);
  }, BEGIN);
  await endEarlierSessions(destination);
  await destination.execute("DELETE FROM tidemark.write_refusals WHERE source_id = $1", [sourceId]);
  return true;
}
