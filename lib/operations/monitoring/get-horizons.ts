import { guardApplicationName, upstreamObjectNames, workerApplicationName } from "../../domain/names";
import { Refusal, type Problem } from "../../domain/problem";
import type { Holder, HolderView, HorizonsView } from "../../domain/views/standby-view";
import type { Connection } from "../../postgres/connection";
import { readSources, type ConnectionUrls, type SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { readFeedbackSettings, readHolders, readRetainedWalBytesMax } from "../../upstream/holders";
import { STANDBY_SLOT_FIX } from "../preflight/standby";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, findSource } from "../sources/find-source";

/** Within the time that a page waits for an answer. */
const ANSWER_MS_MAX = 5000;

const NO_PRIMARY: Problem = {
  code: "no_primary_url",
  message: "The source has no address of its primary, so only what this standby asks of the primary is shown.",
  hint: "Give the source a primary_url to see the rest.",
};

type Labels = Pick<HolderView, "tidemark" | "fix">;
type Limited = Omit<HolderView, keyof Labels>;

interface Reading {
  holders: Limited[];
  isStandby: boolean;
  /** What this standby's feedback must come to on its primary, if it is merged there. */
  merged: Limited | null;
}

function ownerOf({ kind, name, application, temporary }: Holder, source: SourceRow): HolderView["tidemark"] {
  const { guardSlot, snapshotSlotPrefix } = upstreamObjectNames(source.slot);
  const own = (purpose: "stream" | "copy" | "guard", goes: string): HolderView["tidemark"] => ({
    source: source.name,
    purpose,
    goes,
  });
  const withWorker = "Goes when the source's worker stops.";
  if (kind === "standby") return application === guardApplicationName(source.id) ? own("guard", withWorker) : null;
  if (kind !== "slot")
    return application === workerApplicationName(source.id)
      ? own("copy", "Goes when its tables have been read.")
      : null;
  if (name === source.slot) return own("stream", "Goes when the source is deleted.");
  if (name.startsWith(snapshotSlotPrefix))
    return own("copy", "Goes once its snapshot has begun, or its backlog has been read.");
  if (name !== guardSlot) return null;
  return own("guard", temporary ? withWorker : "Goes when the source is deleted, or its guard is turned off.");
}

function labelsOf(holder: Holder, sources: readonly SourceRow[]): Labels {
  const tidemark = sources.map((source) => ownerOf(holder, source)).find(Boolean) ?? null;
  if (!holder.merged) return { tidemark, fix: null };
  return {
    tidemark,
    fix: tidemark
      ? "Drop a slot that the primary does not need, or raise its max_replication_slots."
      : STANDBY_SLOT_FIX,
  };
}

async function inferMerged(standby: Connection, holders: readonly Holder[]): Promise<Limited | null> {
  const { isOn, keepsHorizonsApart } = await readFeedbackSettings(standby);
  if (!isOn || keepsHorizonsApart) return null;
  const [oldest] = holders
    .flatMap(({ xmin, xmin_age, catalog_xmin, catalog_xmin_age }) => [
      { xmin, xmin_age },
      { xmin: catalog_xmin, xmin_age: catalog_xmin_age },
    ])
    .sort((a, b) => (b.xmin_age ?? -1) - (a.xmin_age ?? -1));
  return {
    server: "primary",
    kind: "standby",
    name: "the upstream standby",
    xmin: oldest?.xmin ?? null,
    xmin_age: oldest?.xmin_age ?? null,
    catalog_xmin: null,
    catalog_xmin_age: null,
    retained_wal_bytes: null,
    retained_wal_bytes_max: null,
    merged: true,
    database: null,
    application: null,
    since: null,
    invalidated: false,
    temporary: false,
  };
}

async function readServer(urls: ConnectionUrls, side: "upstream" | "primary"): Promise<Reading | Problem> {
  const read = async (servers: RequestConnections): Promise<Reading> => {
    const { connection, isStandby } = await servers.open(side);
    const holders = await readHolders(connection);
    const bytesMax = await readRetainedWalBytesMax(connection);
    return {
      isStandby,
      holders: holders.map((holder) => ({
        ...holder,
        retained_wal_bytes_max: holder.retained_wal_bytes === null ? null : bytesMax,
      })),
      merged: isStandby ? await inferMerged(connection, holders) : null,
    };
  };
  const signal = AbortSignal.timeout(ANSWER_MS_MAX);
  // Connecting cannot be interrupted.
  const silence = new Promise<Problem>((resolve) => {
    signal.addEventListener("abort", () => {
      const message = `The ${side} did not answer within ${ANSWER_MS_MAX / 1000} s.`;
      resolve({ code: `${side}_unreachable`, message, hint: "Check that it is running and can be reached." });
    });
  });
  const reading = RequestConnections.using(urls, read, { signal }).catch((error: unknown) => {
    if (error instanceof Refusal) return error.problem;
    throw error;
  });
  return Promise.race([silence, reading]);
}

/** Asks the servers, and not the worker: a source that is paused or has failed holds back the most. */
export async function getHorizons(store: Store, name: string): Promise<HorizonsView> {
  const source = await store.read((db) => findSource(db, name));
  const definition = definitionOf(store, source);
  const [sources, upstream, other] = await Promise.all([
    store.read((db) => readSources(db)),
    readServer(definition, "upstream"),
    definition.primary_url === null ? NO_PRIMARY : readServer(definition, "primary"),
  ]);
  const isPrimary = "holders" in upstream ? !upstream.isStandby : other === NO_PRIMARY;
  const readings = isPrimary ? [upstream] : [other, upstream];
  const inferred = "holders" in upstream && !("holders" in other) && upstream.merged ? [upstream.merged] : [];
  const holders = [...inferred, ...readings.flatMap((reading) => ("holders" in reading ? reading.holders : []))];
  return {
    holders: holders.map((holder) => ({ ...holder, ...labelsOf(holder, sources) })),
    warnings: readings.flatMap((reading) => ("holders" in reading ? [] : reading)),
  };
}
