/** Brings the last of the upstream's rows and sequence positions into the destination. */
import { isRefusal } from "../../catalog/ddl-runner";
import { readSequenceRecords } from "../../destination/sequences";
import { chunksOf } from "../../domain/chunks";
import type { NotCarried, UpstreamObject } from "../../domain/cutover";
import { messageOf } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { quoteLiteral } from "../../postgres/quote";
import type { Export } from "../export";
import type { JobHost } from "../job-host";
import { runRefresh } from "../refresh/refresh-task";
import type { Session } from "../session";
import { runAsTask } from "../tasks";
import { awaitCatalogCheck, isAtRest, liveExports, settle } from "../verify/settle";
import { Blocked } from "./checklist";
import { readPrimaryPosition } from "./writers";

/** A transaction holds a lock for each of its tables and indexes. */
const TABLES_PER_REFRESH = 200;
const SNAPSHOT_WAIT_MS_MAX = 10_000;

/** Waits until every table holds all that the primary has committed by now. */
export async function catchUp(session: Session, signal: AbortSignal): Promise<void> {
  const position = await readPrimaryPosition(session, signal);
  for (const [table, { message, hint }] of await settle(session, () => liveExports(session), position, signal))
    throw new Blocked({ code: "table_not_ready", message: `${table.name} is not streaming: ${message}`, hint });
}

/** Also finds new tables, and DDL that the stream does not show. A standby shows those once the stream has passed them. */
export async function catchUpWithCatalog(host: JobHost, session: Session, signal: AbortSignal): Promise<void> {
  await catchUp(session, signal);
  await awaitCatalogCheck(session, await host.ask((link) => link.requestSync()), signal);
  await catchUp(session, signal);
}

/** A kept table is left alone: a refresh would delete the rows that the user chose to keep. */
export function appendOnlyTables(session: Session): Export[] {
  return liveExports(session).filter(({ record }) => record.baseline?.appendOnly && !record.kept);
}

export async function refreshNow(session: Session, tables: readonly Export[], signal: AbortSignal): Promise<void> {
  for (const some of chunksOf(tables, TABLES_PER_REFRESH)) {
    while (!some.every((table) => isAtRest(table) || !liveExports(session).includes(table)))
      await catchUp(session, signal);
    const group = some.filter(isAtRest);
    if (group.length === 0) continue;
    await runAsTask(session, "refresh", group, signal, async (controller) => {
      // A transaction in another database of the server delays a snapshot too, and must not prolong the pause for ever.
      const timer = setTimeout(() => {
        const obstacle = group[0]?.obstacle;
        if (group[0]?.phase === "snapshot" && obstacle) controller.abort(new Blocked(obstacle));
      }, SNAPSHOT_WAIT_MS_MAX);
      await runRefresh(
        session,
        { tables: group, preview: false, jobId: null, onPhase: () => undefined },
        controller,
      ).finally(() => {
        clearTimeout(timer);
      });
    });
  }
}

/** Moves forward the sequences that the source does not follow, such as those that the cutover itself has created. */
export async function advanceOtherSequences(
  session: Session,
  destination: Connection,
  carried: readonly UpstreamObject[],
  signal: AbortSignal,
): Promise<NotCarried[]> {
  const followed = new Set(
    (await readSequenceRecords(destination, session.worker.assignment.id)).map(({ upstreamOid }) => upstreamOid),
  );
  const others = carried.filter(
    ({ type, oid, relation }) => type === "SEQUENCE" && relation !== null && !followed.has(oid),
  );
  const failures: NotCarried[] = [];
  const advance = async (primary: Connection, name: string): Promise<void> => {
    const now = await primary.row<{ last_value: string; is_called: boolean }>(
      `SELECT last_value, is_called FROM ${name}`,
    );
    await destination.execute(
      `SELECT setval(seqrelid, $2, $3) FROM ${name}, pg_sequence, sign(seqincrement::numeric) direction
       WHERE seqrelid = $1::regclass AND (NOT is_called OR (last_value * direction, is_called) < ($2::int8 * direction, $3))`,
      [name, now.last_value, now.is_called],
    );
  };
  await session.servers.primaries.use(signal, async (primary) => {
    for (const { relation, label } of others)
      await advance(primary, String(relation)).catch((error: unknown) => {
        if (!isRefusal(error)) throw error;
        const sql = `SELECT setval(${quoteLiteral(String(relation))}, <its last value upstream>);`;
        failures.push({
          code: "sequence_position",
          message: `The position of ${label} could not be carried: ${messageOf(error)}.`,
          sql,
        });
      });
  });
  return failures;
}
