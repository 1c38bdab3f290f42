/**
 * The position is read first and the sync requested second. So a report that completes that sync lists every table
 * that existed at the position, and since a report is stored whole, its exports and its offset belong together.
 */
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { WAIT_SECONDS_MAX } from "../../domain/limits";
import { formatLsn, type Lsn } from "../../domain/lsn";
import { Refusal } from "../../domain/problem";
import { tableListSchema, type Definition } from "../../domain/source/definition";
import type { WaitView } from "../../domain/views/view";
import type { Connection } from "../../postgres/connection";
import { readRunningJobs } from "../../store/jobs/jobs";
import { readAppendOnlyTables, readExports } from "../../store/sources/exports";
import {
  readSourceState,
  readSourceVersion,
  requestSync,
  type SourceRow,
  type SourceState,
} from "../../store/sources/sources";
import type { Database, Store } from "../../store/store";
import { readPositionForWait } from "../../upstream/position";
import { parseBody } from "../parse-body";
import { pollUntil } from "../poll";
import { readCurrentExports, tablesBeingRefreshed } from "../tables/current-exports";
import { notAnExport } from "../tables/named-exports";
import { canonicalNames, UpstreamTables } from "../tables/upstream-tables";
import { RequestConnections, ServerTrouble } from "./connections/request-connections";
import { definitionOf, findSource, refuseIfCutOver, refuseIfFailed } from "./find-source";
import { conditionOf } from "./source-view";
import { stillAwaited } from "./wait-verdict";

const RETRY_MS = 250;
/** Each report changes the source's row, but the end of a job does not. */
const JUDGED_MS_MAX = 250;

export const requestSchema = z.strictObject({
  timeout_seconds: z.number().positive().max(WAIT_SECONDS_MAX).default(10),
  tables: tableListSchema.optional(),
  relative_to: z.enum(["upstream", "primary"]).default("upstream"),
});

type Request = z.output<typeof requestSchema>;

interface Target {
  position: Lsn;
  relativeTo: WaitView["relative_to"];
  /** The position was read on a standby's primary, so the standby may not show its tables yet. */
  aheadOfUpstream: boolean;
  /** For each name given, the exports that it may stand for. Null for all. */
  tables: Map<string, string[]> | null;
}

export async function waitForSource(
  store: Store,
  name: string,
  body: unknown,
  signal?: AbortSignal,
): Promise<WaitView> {
  const request = parseBody(requestSchema, body);
  const source = await store.read((db) => findSource(db, name));
  const over = new AbortController();
  const end = (): void => {
    over.abort();
  };
  const timer = setTimeout(end, request.timeout_seconds * 1000);
  signal?.addEventListener("abort", end, { signal: over.signal });
  if (signal?.aborted) end();
  try {
    return await new Wait(store, source, request, over.signal).run();
  } finally {
    clearTimeout(timer);
    end();
  }
}

class Wait {
  private awaited = "the upstream to answer";

  constructor(
    private readonly store: Store,
    private readonly source: SourceRow,
    private readonly request: Request,
    private readonly over: AbortSignal,
  ) {}

  async run(): Promise<WaitView> {
    const target = await this.readTargetWhenReachable();
    if (target.aheadOfUpstream) await this.catchUp({ ...target, tables: new Map() });
    await this.catchUp(target);
    const appendOnly = await this.store.read((db) => readAppendOnlyTables(db, this.source.id));
    const narrowed = target.tables && new Set([...target.tables.values()].flat());
    return {
      offset: formatLsn(target.position),
      relative_to: target.relativeTo,
      inserts_only: appendOnly.filter((table) => narrowed?.has(table) ?? true),
    };
  }

  private async readTargetWhenReachable(): Promise<Target> {
    // Connecting cannot be interrupted, and may take longer than the request allows.
    const timedOut = new Promise<null>((resolve) => {
      this.over.addEventListener("abort", () => {
        resolve(null);
      });
    });
    for (;;) {
      await this.store.read((db) => this.readState(db));
      if (this.over.aborted) throw this.timeout();
      try {
        const target = await Promise.race([this.readTarget(definitionOf(this.store, this.source)), timedOut]);
        if (target) return target;
      } catch (error) {
        if (!(error instanceof ServerTrouble)) throw error;
        this.awaited = `the upstream to answer. ${error.message}`;
        await Promise.race([sleep(RETRY_MS), timedOut]);
      }
    }
  }

  private readTarget(definition: Definition): Promise<Target> {
    const read = async (servers: RequestConnections): Promise<Target> => {
      const upstream = await servers.open("upstream");
      const origin = this.request.relative_to === "primary" ? await servers.publisher() : upstream;
      if (!origin)
        throw new Refusal(422, {
          code: "no_primary_url",
          message: "The upstream is a standby, and the source has no address of its primary.",
          hint: "Give the source a primary_url, or leave relative_to out.",
        });
      const { position, isStandby } = await readPositionForWait(origin.connection);
      return {
        position,
        relativeTo: isStandby ? "standby" : "primary",
        aheadOfUpstream: origin !== upstream,
        tables: this.request.tables ? await this.resolveTables(origin.connection, this.request.tables) : null,
      };
    };
    return RequestConnections.using(definition, read, { signal: this.over });
  }

  private async resolveTables(connection: Connection, asked: string[]): Promise<Target["tables"]> {
    const names = await canonicalNames(connection, asked);
    const exports = new Set(
      (await this.store.read((db) => readCurrentExports(db, this.source))).map(({ table }) => table),
    );
    const others = names.filter((name) => !exports.has(name));
    const catalog =
      others.length > 0 ? await UpstreamTables.read(connection, this.source.definition.publication) : null;
    catalog?.refuseUnknown(others);
    return new Map(
      names.map((name) => [name, [name, ...(catalog?.meantBy(name) ?? []).map(({ sqlName }) => sqlName)]]),
    );
  }

  private async catchUp({ position, tables }: Target): Promise<void> {
    const { id } = this.source;
    const sync = (await this.store.write((db) => requestSync(db, id))) ?? Infinity;
    const narrowed = tables && new Set([...tables.values()].flat());
    const matters = (table: string): boolean => narrowed?.has(table) ?? true;

    const judge = async (db: Database, isLastLook: boolean): Promise<boolean> => {
      const state = await this.readState(db);
      const { progress, tableTally } = state;
      // The tally answers without the thousands of tables that may be unsettled. The last look reads them, to name them.
      if (!isLastLook && !tables && tableTally && tableTally.busy > 0 && tableTally.stopped.count === 0) return false;
      let awaited: string | null = "the worker to read the upstream's catalog";
      if (progress && state.syncCompleted >= sync && progress.generation >= state.generation) {
        const exports = (await readExports(db, id, { settled: false })).filter(({ table }) => matters(table));
        const refreshing = new Set([...tablesBeingRefreshed(await readRunningJobs(db, id))].filter(matters));
        awaited = stillAwaited({ position, progress, exports, refreshing });
        if (awaited === null && tables) await this.refuseStrangers(db, tables);
      }
      if (awaited === null) return true;
      const { status, error } = conditionOf(state);
      this.awaited = `${awaited}, to reach ${formatLsn(position)}. The source is ${status}${error ? `: ${error.message}` : "."}`;
      return false;
    };
    let judged = { version: null as string | null, atMs: 0 };
    const look = async (isLastLook: boolean): Promise<boolean> => {
      // Judging gets over a connection that has died in the pool.
      const version = await readSourceVersion(this.store, id).catch(() => null);
      const isSame = version !== null && version === judged.version;
      if (isSame && !isLastLook && performance.now() - judged.atMs < JUDGED_MS_MAX) return false;
      judged = { version, atMs: performance.now() };
      return this.store.read((db) => judge(db, isLastLook));
    };
    if (!(await pollUntil(this.over, look))) throw this.timeout();
  }

  /** A table that is no export is never behind, but neither is it in the destination. */
  private async refuseStrangers(db: Database, tables: NonNullable<Target["tables"]>): Promise<void> {
    const exports = new Set((await readExports(db, this.source.id)).map(({ table }) => table));
    const strangers = [...tables].filter(([, meant]) => !meant.some((table) => exports.has(table)));
    if (strangers.length > 0) throw notAnExport(strangers.map(([name]) => name));
  }

  private async readState(db: Database): Promise<SourceState> {
    const state = await readSourceState(db, this.source.id);
    if (!state || state.intent === "delete")
      throw new Refusal(409, {
        code: "source_deleted",
        message: "The source is being deleted.",
        hint: "Create it again.",
      });
    refuseIfCutOver(state);
    if (state.intent === "pause")
      throw new Refusal(409, { code: "source_paused", message: "The source is paused.", hint: "Resume it first." });
    refuseIfFailed(state);
    return state;
  }

  private timeout(): Refusal {
    return new Refusal(408, {
      code: "timeout",
      message: `Not caught up within ${this.request.timeout_seconds} s. Still waiting for ${this.awaited}`,
      hint: "Wait again with a longer timeout_seconds, or name only the tables that you need.",
    });
  }
}
