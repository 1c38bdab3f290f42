/**
 * After a cutover, raises an alarm if the upstream is written to again.
 *
 * The slot still sends whatever commits past the position at which replication ended. It is moved on only over WAL that
 * has been looked through, and only once what was found there is stored: so no write is missed, and no WAL is kept.
 */
import { once } from "node:events";
import { readExports } from "../../../destination/progress/exports";
import type { CutoverState } from "../../../domain/jobs/cutover";
import { parseLsn, type Lsn } from "../../../domain/lsn";
import { workerApplicationName } from "../../../domain/names";
import { messageOf, type Problem } from "../../../domain/problem";
import type { MoveLeg } from "../../../domain/source/move";
import { Connection } from "../../../postgres/connection";
import { Pool } from "../../../postgres/pool";
import { removeFromUpstream, removeGuard } from "../../../upstream/cleanup";
import { lookForWrites, readDecodablePosition } from "../../../upstream/cutover/late-writes";
import { LARGE_OBJECTS_OID, readTableVersions, readWriteHints } from "../../../upstream/cutover/unstreamed-tables";
import { publicationNames } from "../../../upstream/publishing/publications";
import { advanceSlot, awaitSlotRelease } from "../../../upstream/slots";
import { pause } from "../../common/waiting";
import type { JobHost } from "../job-host";
import { digestLargeObjects } from "./contents/large-objects";

const POLL_MS = 1000;
const RETIRE_RETRY_MS = 5000;
const RETURN_POLLS_MAX = 60;
const UNREAD = "";
const RETURN_BEGUN = ["returning", "returned"] as const;

export function alarm(at: string): Problem {
  return {
    code: "upstream_written",
    message: `The upstream was written to after the cutover, as first seen at ${at}. The destination does not have those writes.`,
    hint: "Point every client at the destination, and carry those writes over by hand.",
  };
}

function unread(oids: readonly number[]): Record<string, string> {
  return Object.fromEntries(oids.map((oid) => [oid, UNREAD]));
}

class UpstreamWatch {
  private readonly applicationName: string;
  private readonly upstreams: Pool;
  private readonly primaries: Pool;
  private lookedThrough = 0n;
  private writeHints = new Map<number, string>();

  constructor(
    private readonly host: JobHost,
    private state: CutoverState,
    private readonly reverseId: string | null,
  ) {
    const { id, definition } = host.worker.assignment;
    this.applicationName = workerApplicationName(id);
    this.upstreams = new Pool(() => this.open(definition.upstream_url));
    this.primaries = new Pool(() => this.open(definition.primary_url ?? definition.upstream_url));
  }

  /** Ends once the upstream is the one that takes writes again. */
  async run(offset: Lsn): Promise<void> {
    const { worker, signal } = this.host;
    const code = "upstream_unwatched";
    while (worker.assignment.move?.wayBack !== "returned") {
      try {
        await this.upstreams.use(signal, (upstream) => this.lookThroughWal(upstream, offset));
        // A cutover back writes what no stream shows, and leaves no mark there.
        if (worker.assignment.move?.wayBack) await this.forgetReadings();
        else await this.compareVersions();
        worker.warnings.delete(code);
      } catch (error) {
        const message = `The upstream cannot be watched for writes: ${messageOf(error)}`;
        worker.warnings.set(code, {
          code,
          message,
          hint: "If the upstream is gone for good, delete the source with force.",
        });
      }
      const { upstreamWrittenAt } = this.state;
      if (upstreamWrittenAt) worker.warnings.set("upstream_written", alarm(upstreamWrittenAt));
      await pause(POLL_MS, signal);
    }
  }

  private open(url: string): Promise<Connection> {
    return Connection.open(url, { applicationName: this.applicationName, signal: this.host.signal });
  }

  private async lookThroughWal(upstream: Connection, offset: Lsn): Promise<void> {
    const { slot, definition, move } = this.host.worker.assignment;
    // A reverse source keeps its tables in the source's own publications.
    const own = move?.reverseId ? publicationNames(slot, { publication: null }) : [];
    const publications = [...new Set([...publicationNames(slot, definition), ...own])];
    const position = await readDecodablePosition(upstream);
    if (position === this.lookedThrough) return;
    await awaitSlotRelease(upstream, slot);
    // The slot trails the destination, and moves back when the upstream crashes.
    await advanceSlot(upstream, slot, offset);
    for (let reached = 0n; reached < position && !this.state.upstreamWrittenAt;) {
      const found = await lookForWrites(upstream, slot, publications, position, this.reverseId);
      if (found.hasWrites) await this.raise();
      await advanceSlot(upstream, slot, (reached = found.reached));
    }
    await advanceSlot(upstream, slot, position);
    this.lookedThrough = position;
  }

  /** Should that cutover be undone, the watch goes on from what it has left. */
  private async forgetReadings(): Promise<void> {
    const known = Object.entries(this.state.unstreamedVersions ?? {});
    this.writeHints.clear();
    if (known.some(([, version]) => version !== UNREAD))
      await this.remember({ unstreamedVersions: unread(known.map(([oid]) => Number(oid))) });
  }

  /** A table whose writes no stream shows is read again whenever the primary's statistics hint at one. */
  private async compareVersions(): Promise<void> {
    if (this.state.upstreamWrittenAt) return;
    const known = this.state.unstreamedVersions ?? unread([LARGE_OBJECTS_OID, ...(await this.listAppendOnly())]);
    const oids = Object.keys(known).map(Number);
    await this.primaries.use(this.host.signal, async (primary) => {
      const hints = await readWriteHints(primary, oids);
      const suspects = oids.filter((oid) => hints.get(oid) !== this.writeHints.get(oid));
      const tables = suspects.filter((oid) => oid !== LARGE_OBJECTS_OID);
      const versions = tables.length > 0 ? await readTableVersions(primary, tables) : {};
      if (tables.length < suspects.length) versions[LARGE_OBJECTS_OID] = await digestLargeObjects(primary);
      if (Object.values(known).includes(UNREAD)) await this.remember({ unstreamedVersions: versions });
      else if (Object.entries(versions).some(([oid, version]) => version !== known[oid]))
        await this.raise(RETURN_BEGUN);
      this.writeHints = hints;
    });
  }

  /** For a cutover that could not read the upstream. */
  private async listAppendOnly(): Promise<number[]> {
    const { id, definition } = this.host.worker.assignment;
    const destination = await this.open(definition.destination_url);
    const records = await readExports(destination, id).finally(() => destination.close());
    return records.filter(({ baseline }) => baseline?.appendOnly).map(({ relationOid }) => relationOid);
  }

  /** The store is asked, since the worker hears of a cutover back a moment after that may have written. */
  private async raise(harmlessFrom: readonly MoveLeg["wayBack"][] = ["returned"]): Promise<void> {
    const assignment = await this.host.ask((link) => link.readAssignment());
    if (harmlessFrom.includes(assignment?.move?.wayBack ?? null)) return;
    const upstreamWrittenAt = new Date().toISOString();
    await this.remember({ upstreamWrittenAt }, alarm(upstreamWrittenAt));
  }

  private async remember(change: Partial<CutoverState>, problem?: Problem): Promise<void> {
    await this.host.save({
      state: change,
      events: problem && [{ level: "error", code: problem.code, message: problem.message }],
    });
    this.state = { ...this.state, ...change };
  }
}

/** Nothing moves a persistent guard any more, so it would hold back the primary's vacuum. Deleting the source tries again. */
async function releaseGuard({ worker }: JobHost): Promise<void> {
  const { id, slot, definition } = worker.assignment;
  if (definition.horizon_guard !== "persistent") return;
  for (const left of await removeGuard({ sourceId: id, slot, definition }))
    worker.addEvent({ level: "warning", code: "cleanup_failed", message: `Left on the primary: ${left}.` });
}

/** Each round trip would otherwise keep a slot and a worker. */
async function retire(host: JobHost): Promise<never> {
  const { worker, signal } = host;
  worker.warnings.clear();
  // Unpublishing locks the tables, and would lengthen the return's pause.
  for (let polls = 0; polls < RETURN_POLLS_MAX; polls++) {
    await pause(POLL_MS, signal);
    if (!(await host.ask((link) => link.isReturnUnderWay()))) break;
  }
  for (;;) {
    const { id: sourceId, slot, definition } = worker.assignment;
    const { left } = await removeFromUpstream({ sourceId, slot, definition });
    if (left.length === 0) break;
    const code = "cleanup_failed";
    const message = `Its upstream takes writes again, and still has: ${left.join("; ")}.`;
    worker.warnings.set(code, { code, message, hint: "Tidemark tries again. A slot keeps WAL until it is dropped." });
    await pause(RETIRE_RETRY_MS, signal);
  }
  worker.warnings.clear();
  const message = "Its upstream takes writes again, so its slot and publications were dropped.";
  await host.ask((link) => link.retire({ level: "info", code: "source_retired", message }));
  if (!signal.aborted) await once(signal, "abort");
  throw signal.reason;
}

export async function watchUpstream(host: JobHost): Promise<never> {
  for (;;) {
    const state = await host.ask((link) => link.readCutoverState());
    if (state.upstreamWrittenAt) host.worker.warnings.set("upstream_written", alarm(state.upstreamWrittenAt));
    if (state.offset !== null) {
      await releaseGuard(host);
      // In this order, since the id passes from the one to the other when the cutover ends.
      const reverseId = state.wayBack?.id ?? (await host.ask((link) => link.readAssignment()))?.move?.reverseId;
      await new UpstreamWatch(host, state, reverseId ?? null).run(parseLsn(state.offset));
      await retire(host);
    }
    await pause(POLL_MS, host.signal);
  }
}
