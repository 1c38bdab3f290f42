import type { TableShape } from "../../catalog/types";
import { readShapes } from "../../catalog/shape";
import { chunksOf } from "../../domain/chunks";
import { TableError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import {
  TABLES_PER_TRANSACTION,
  alterPublication,
  readPublished,
  restoreOwnOperations,
  type Membership,
} from "../../upstream/publications";
import { judgeTableError } from "../errors";
import type { Export } from "../export";
import type { Session } from "../session";
import { awaitReplay, type SlotWait } from "../slot-wait";

/** Each table's membership, or why it has none. */
export type Publishing = Map<Export, Membership | Error>;

/** Gives the errors by table OID. */
async function addToOwnPublications(
  session: Session,
  primary: Connection,
  oids: number[],
): Promise<Map<number, Error>> {
  const [inserts = "", updates = ""] = session.publications;
  await restoreOwnOperations(primary, session.worker.assignment.slot);
  const [inInserts, inUpdates] = (await readPublished(primary, session.publications, oids)).tables;
  const lacksInserts = ({ oid }: TableShape): boolean => !inInserts?.has(oid);
  const lacksUpdates = ({ oid, identity }: TableShape): boolean => identity !== "none" && !inUpdates?.has(oid);
  const lostKey = ({ oid, identity }: TableShape): boolean => identity === "none" && inUpdates?.has(oid) === true;

  const publish = (group: TableShape[], begin?: string): Promise<Error | null> =>
    primary
      .transaction(async () => {
        await alterPublication(primary, inserts, "ADD", group.filter(lacksInserts));
        await alterPublication(primary, updates, "ADD", group.filter(lacksUpdates));
        await alterPublication(primary, updates, "DROP", group.filter(lostKey));
        return null;
      }, begin)
      .catch((error: unknown) => {
        if (judgeTableError(error).isServerWide) throw error;
        return error as Error;
      });

  const failures = new Map<number, Error>();
  for (const some of chunksOf(oids, TABLES_PER_TRANSACTION)) {
    const group = [...(await readShapes(primary, some)).values()].filter(
      (shape) => lacksInserts(shape) || lacksUpdates(shape) || lostKey(shape),
    );
    if (group.length === 0 || !(await publish(group))) continue;
    // One by one, so that a table that is locked or not ours keeps no other out.
    for (const shape of group) {
      const failure = await publish([shape], "BEGIN; SET LOCAL lock_timeout = '20ms'");
      if (failure) failures.set(shape.oid, failure);
    }
  }
  return failures;
}

/** Makes sure that every change from now on is sent. Only a snapshot taken afterwards may be used with the stream. */
export async function publishTables(session: Session, tables: readonly Export[], wait: SlotWait): Promise<Publishing> {
  const oids = tables.map(({ record }) => record.relationOid);
  const failures = session.ownsPublications
    ? await session.servers.primaries.use(wait.signal, (primary) => addToOwnPublications(session, primary, oids))
    : new Map<number, Error>();
  await awaitReplay(wait);
  const { members } = await session.servers.catalog((upstream) => readPublished(upstream, session.publications, oids));
  const unpublished = new TableError({
    code: "table_unpublished",
    message: `The table is not in publication ${session.publications[0] ?? ""}.`,
    hint: "Add it to the publication, or remove it from the source.",
  });
  return new Map(
    tables.map((table) => [
      table,
      failures.get(table.record.relationOid) ?? members.get(table.record.relationOid) ?? unpublished,
    ]),
  );
}
