import { TableError } from "../../domain/problem";
import { problemOf } from "../../export/status";
import type { Ruling } from "../../rules/read-rules";
import { readPublished, restoreOwnOptions, type Membership } from "../../upstream/publishing/publications";
import type { NewFilters } from "../../upstream/publishing/publishing";
import { listFiltered } from "../../upstream/publishing/row-filters";
import { changedMeanwhile } from "../common/errors";
import { awaitReplay, type SlotWait } from "../common/slot-wait";
import type { Export } from "../ledger/export";
import { isRuled, readRulingsOf, refreshOutdated } from "../ledger/rules";
import type { SnapshotContext } from "./context";

/** Each table's membership, with the restriction that it was published under, or why it has none. */
export type Publishing = Map<Export, (Membership & Pick<Ruling, "restriction">) | Error>;

/** A filter that the table's rows arrived under stays as it is, since its text may no longer have the columns' names. */
async function findNewFilters(session: SnapshotContext, rulings: ReadonlyMap<Export, Ruling>): Promise<NewFilters> {
  const inserts = session.publications.slice(0, 1);
  const filtered = await session.connections.catalog((upstream) => listFiltered(upstream, inserts.join()));
  const concerned = [...rulings].filter(
    ([{ record }, { where }]) => where !== null || filtered.has(record.relationOid),
  );
  if (concerned.length === 0) return new Map();
  const oids = concerned.map(([{ record }]) => record.relationOid);
  const { members } = await session.connections.catalog((upstream) => readPublished(upstream, inserts, oids));
  return new Map(
    concerned.flatMap(([{ record }, { where, restriction }]) => {
      const { relationOid: oid } = record;
      const { baseline } = record.copy ?? record;
      const signature = members.get(oid)?.signature;
      const isAsCopied = signature !== undefined && baseline?.membership.startsWith(signature) && filtered.has(oid);
      return isAsCopied && where !== null && baseline?.restriction?.filterId === restriction?.filterId
        ? []
        : [[oid, where]];
    }),
  );
}

async function readRulingsToPublish(
  session: SnapshotContext,
  tables: readonly Export[],
): ReturnType<typeof readRulingsOf> {
  const oids = tables.map(({ record }) => record.relationOid);
  const rulings = await session.connections.catalog(async (upstream) => {
    const mayListColumns = !session.ownsPublications && tables.some((table) => isRuled(session, table));
    const published = mayListColumns ? await readPublished(upstream, session.publications, oids) : null;
    return readRulingsOf(
      session,
      upstream,
      tables,
      ({ record }) => published?.members.get(record.relationOid)?.columns,
    );
  });
  await refreshOutdated(session, rulings);
  return rulings;
}

/** Makes sure that every change from now on is sent. Only a snapshot taken afterwards may be used with the stream. */
export async function publishTables(
  session: SnapshotContext,
  tables: readonly Export[],
  wait: SlotWait,
): Promise<Publishing> {
  const refused = new Set(await session.origins.admit(tables, wait.signal));
  const rulings = await readRulingsToPublish(session, tables);
  const ruled = new Map(
    [...rulings].flatMap(([table, ruling]) =>
      !ruling || ruling instanceof Error || refused.has(table) ? [] : [[table, ruling]],
    ),
  );
  const oids = [...ruled.keys()].map(({ record }) => record.relationOid);
  const failures = session.ownsPublications
    ? await session.connections.primaries.use(wait.signal, async (primary) => {
        await restoreOwnOptions(primary, session.worker.assignment.slot);
        return session.publisher.apply(primary, oids, await findNewFilters(session, ruled));
      })
    : new Map<number, Error>();
  await awaitReplay(wait);
  const { members } = await session.connections.catalog((upstream) =>
    readPublished(upstream, session.publications, oids),
  );
  const unpublished = new TableError({
    code: "table_unpublished",
    message: `The table is not in publication ${session.publications[0] ?? ""}.`,
    hint: "Add it to the publication, or remove it from the source.",
  });
  const outcomeOf = (table: Export): NonNullable<ReturnType<Publishing["get"]>> => {
    const [{ relationOid }, error] = [table.record, problemOf(table.record)];
    if (error && refused.has(table)) return new TableError(error);
    const [ruling, member] = [
      rulings.get(table) ?? changedMeanwhile(),
      failures.get(relationOid) ?? members.get(relationOid),
    ];
    if (ruling instanceof Error) return ruling;
    if (!member || member instanceof Error) return member ?? unpublished;
    const { restriction } = ruling;
    return { ...member, restriction, keepsRows: member.keepsRows || restriction?.keepsDeleted === true };
  };
  return new Map(tables.map((table) => [table, outcomeOf(table)]));
}
