/**
 * The versions of an append-only table do not say whose the writes were, so they are of no use once a reverse source writes
 * to it. Before that begins, the old database is made to publish the table's updates and deletes, and its versions are
 * compared one last time. A write is then either in those or in the slot.
 */
import { someNames } from "../../../../domain/format";
import { workerApplicationName } from "../../../../domain/names";
import { messageOf } from "../../../../domain/problem";
import type { SourceEvent } from "../../../../domain/source/report";
import { Connection } from "../../../../postgres/connection";
import { readTableVersions, type TableVersions } from "../../../../upstream/cutover/unstreamed-tables";
import { applyPublishing, readPublishingPlans } from "../../../../upstream/publishing/publishing";
import type { JobHost } from "../../job-host";
import { alarm } from "../watch-upstream";

const unwatched = (what: string): SourceEvent => ({
  level: "warning",
  code: "upstream_unwatched",
  message: `Updates and deletes of append-only tables in the old database may go unnoticed: ${what}.`,
});

/** Gives their versions afterwards, and the names of those that could not be published. */
function publish({ worker, signal }: JobHost, oids: number[]): Promise<{ versions: TableVersions; left: string[] }> {
  const { id, slot, definition } = worker.assignment;
  const settings = { default_transaction_read_only: "off", lock_timeout: "250ms" };
  const options = { applicationName: workerApplicationName(id), settings, signal };
  return Connection.using(definition.primary_url ?? definition.upstream_url, options, async (old) => {
    const wish = { slot, keylessTables: "full_identity", isExport: () => true } as const;
    const { failures } = await applyPublishing(old, wish, oids, true);
    const { plans } = await readPublishingPlans(old, wish, oids);
    const left = plans.filter(({ oid, appendOnly }) => failures.has(oid) || appendOnly).map(({ sqlName }) => sqlName);
    return { versions: await readTableVersions(old, oids), left };
  });
}

/** After the seal. Trouble with the old database does not stop the cutover. */
export async function watchAppendOnlyBySlot(host: JobHost): Promise<void> {
  const { appendOnlyOids: oids = [], unstreamedVersions } = await host.ask((link) => link.readCutoverState());
  if (oids.length === 0) return;
  const others = Object.entries(unstreamedVersions ?? {}).filter(([oid]) => !oids.includes(Number(oid)));
  const events: SourceEvent[] = [];
  let upstreamWrittenAt: string | null = null;
  try {
    const { versions, left } = await publish(host, oids);
    if (left.length > 0) events.push(unwatched(`${someNames(left)} could not be given REPLICA IDENTITY FULL`));
    if (Object.entries(versions).some(([oid, version]) => version !== unstreamedVersions?.[oid])) {
      upstreamWrittenAt = new Date().toISOString();
      const { code, message } = alarm(upstreamWrittenAt);
      events.push({ level: "error", code, message });
    }
  } catch (error) {
    host.signal.throwIfAborted();
    events.push(unwatched(messageOf(error)));
  }
  const rest = { appendOnlyOids: [], unstreamedVersions: Object.fromEntries(others) };
  await host.save({ state: { ...rest, upstreamWrittenAt }, events });
}
