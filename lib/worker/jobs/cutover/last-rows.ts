/** Brings the last of the upstream's rows and sequence positions into the destination. */
import { listFollowedSequences } from "../../../destination/sequences";
import type { NotCarried, UpstreamObject } from "../../../domain/jobs/cutover";
import { TransientError, messageOf } from "../../../domain/problem";
import type { Connection } from "../../../postgres/connection";
import { quoteLiteral } from "../../../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../../../postgres/sqlstate";
import { isRefusal } from "../../../schema/ddl/ddl-observer";
import { describeTroubles } from "../../common/sequence-troubles";
import { unlessAborted } from "../../common/waiting";
import type { Export } from "../../ledger/export";
import { dueToLeavePlace } from "../../ledger/successors";
import type { JobHost } from "../job-host";
import type { JobSession } from "../job-session";
import { awaitCatalogCheck, liveExports, settle } from "../verify/settle";
import { isAccepted } from "./accepted";
import { Blocked } from "./checklist";
import { readPrimaryPosition } from "./writers";

/** Waits until every table holds all that the primary has committed by now. */
export async function catchUp(session: JobSession, signal: AbortSignal): Promise<void> {
  const position = await readPrimaryPosition(session, signal);
  const awaited = (): Export[] => [...liveExports(session), ...dueToLeavePlace(session.ledger.exports)];
  for (const [table, { message, hint }] of await settle(session, awaited, position, signal))
    throw new Blocked({ code: "table_not_ready", message: `${table.name} is not streaming: ${message}`, hint });
}

/** Also finds new tables, and DDL that the stream does not show. A standby shows those once the stream has passed them. */
export async function catchUpWithCatalog(host: JobHost, session: JobSession, signal: AbortSignal): Promise<void> {
  await catchUp(session, signal);
  await awaitCatalogCheck(session, await host.ask((link) => link.requestSync()), signal);
  await catchUp(session, signal);
}

/**
 * Resolves once every followed sequence has been read, after this call, and written. Rejects, naming any that was not.
 * A cutover that accepts lost positions still waits for one that is only locked.
 */
export async function syncSequencesNow(session: JobSession): Promise<void> {
  const troubles = await unlessAborted(session.sequences.nextRound(), session.signal);
  const isLocked = [...troubles.values()].some(({ error }) => sqlStateOf(error) === SQLSTATE.lockNotAvailable);
  if (isLocked || (troubles.size > 0 && !isAccepted(session, "sequence_position")))
    throw new TransientError({
      code: "sequences_behind",
      message: `Sequences could not be brought up to date: ${describeTroubles(troubles)}.`,
      hint: "End the transaction that locks the sequence, or grant what is missing, and try again.",
    });
}

/** Moves forward the sequences that the source does not follow, such as those that the cutover itself has created. */
export async function advanceOtherSequences(
  session: JobSession,
  destination: Connection,
  carried: readonly UpstreamObject[],
  signal: AbortSignal,
): Promise<NotCarried[]> {
  const followed = await listFollowedSequences(destination, session.worker.assignment.id);
  const others = carried.filter(
    ({ type, oid, relation }) => type === "SEQUENCE" && relation !== null && !followed.has(oid),
  );
  const failures: NotCarried[] = [];
  const advance = async (primary: Connection, name: string, label: string): Promise<void> => {
    let sql: string | null = null;
    try {
      const now = await primary.row<{ last_value: string; is_called: boolean }>(
        `SELECT last_value, is_called FROM ${name}`,
      );
      sql = `SELECT setval(${quoteLiteral(name)}, ${now.last_value}, ${String(now.is_called)});`;
      await destination.execute(
        `SELECT setval(seqrelid, $2, $3) FROM ${name}, pg_sequence, sign(seqincrement::numeric) direction
         WHERE seqrelid = $1::regclass AND (NOT is_called OR (last_value * direction, is_called) < ($2::int8 * direction, $3))`,
        [name, now.last_value, now.is_called],
      );
    } catch (error) {
      if (!isRefusal(error)) throw error;
      failures.push({
        code: "sequence_position",
        message: `The position of ${label} could not be carried: ${messageOf(error)}.`,
        sql,
        remedy: { text: "A rehearsal gives the grants that are missing. After the switch, set the sequence by hand." },
      });
    }
  };
  await session.connections.primaries.use(signal, async (primary) => {
    for (const { relation, label } of others) await advance(primary, String(relation), label);
  });
  return failures;
}
