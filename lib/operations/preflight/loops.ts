/**
 * Finds the tables whose rows would come back to where they have been. The upstream's announcements tell of sources of any
 * Tidemark. This one's own are also followed up the chain, since they may be too new to have announced anything.
 */
import { readDatabaseMarks, readOrigins } from "../../destination/origins";
import { Refusal } from "../../domain/problem";
import { isOriginOf, replicationLoop, type DatabaseMarks } from "../../domain/source/origins";
import { rulesOf } from "../../domain/source/rules";
import { parseSqlName, showName } from "../../domain/sql-text";
import type { PreflightCheck } from "../../domain/views/view";
import type { TableSummary } from "../../schema/read/types";
import { readSources, type SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { RequestConnections, type Server } from "../sources/connections/request-connections";
import { definitionOf } from "../sources/find-source";
import { claimedName } from "../tables/claims";
import { readCurrentExports } from "../tables/current-exports";
import { lineageOf } from "../tables/upstream-tables";
import { listOf } from "../wording";
import { check } from "./check";

class LoopSearch {
  /** By table, the source that reads it in the destination. */
  readonly loops = new Map<string, string>();

  constructor(
    private readonly store: Store,
    private readonly unvisited: Set<SourceRow>,
    private readonly destination: Server,
    private readonly marks: DatabaseMarks,
  ) {}

  /** `writable` is the server itself, or a standby's primary. */
  async search(server: Server, writable: Server | null, tables: readonly TableSummary[]): Promise<void> {
    const origins = await readOrigins(server.connection);
    const announced = new Set<string>();
    for (const table of tables)
      for (const origin of origins.of({ name: table.sqlName, ancestors: lineageOf(table).slice(1) })) {
        announced.add(origin.sourceId);
        if (isOriginOf(origin, this.marks)) this.loops.set(table.sqlName, origin.sourceName);
      }
    for (const source of this.unvisited)
      if (announced.has(source.id) || source.destinationKey === writable?.databaseKey)
        await this.follow(source, tables);
  }

  private async follow(source: SourceRow, tables: readonly TableSummary[]): Promise<void> {
    this.unvisited.delete(source);
    const exports = await this.store.read((db) => readCurrentExports(db, source));
    const written = new Set(
      exports.flatMap(({ table, status, error }) =>
        status === "dropped" || error?.code === "replication_loop" ? [] : claimedName(rulesOf(source), table),
      ),
    );
    const fed = tables.filter(
      (table) =>
        !this.loops.has(table.sqlName) && lineageOf(table).some((name) => written.has(showName(parseSqlName(name)))),
    );
    if (fed.length === 0) return;
    try {
      await RequestConnections.using(definitionOf(this.store, source), async (servers) => {
        const [upstream, writable] = [await servers.open("upstream"), await servers.publisher()];
        if (writable?.databaseKey !== this.destination.databaseKey) return this.search(upstream, writable, fed);
        for (const { sqlName } of fed) this.loops.set(sqlName, source.definition.name);
      });
    } catch (error) {
      // A source that cannot reach its upstream looks for loops itself before it goes on.
      if (!(error instanceof Refusal)) throw error;
    }
  }
}

export async function checkLoops(
  store: Store,
  { upstream, publisher, destination }: { upstream: Server; publisher: Server | null; destination: Server },
  tables: readonly TableSummary[],
): Promise<PreflightCheck> {
  const sources = (await store.read(readSources)).filter(({ cutoverStage }) => cutoverStage === null);
  const search = new LoopSearch(store, new Set(sources), destination, await readDatabaseMarks(destination.connection));
  await search.search(upstream, upstream.isStandby ? publisher : upstream, tables);
  const [sourceName] = search.loops.values();
  const problem = sourceName !== undefined && replicationLoop(listOf([...search.loops.keys()]), sourceName);
  return check(
    "replication_loop",
    "No table's rows would come back to where they began.",
    problem && { message: problem.message, fix: problem.hint },
  );
}
