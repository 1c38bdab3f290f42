import pLimit from "p-limit";
import { openWriter, settingsForWrites } from "../../destination/writer";
import { workerApplicationName } from "../../domain/names";
import { TransientError } from "../../domain/problem";
import type { Assignment } from "../../domain/source/assignment";
import { Connection, type ConnectionOptions, type Settings } from "../../postgres/connection";
import { Pool } from "../../postgres/pool";
import { PINNED_SURROUNDINGS, setSurroundings } from "../../postgres/surroundings";
import { setGrantPolicy } from "../../schema/ddl/default-grants";
import { readStartTime } from "../../upstream/identity";
import { WALSENDER_SETTINGS } from "../../upstream/stream/logical-stream";
import { connectionError, type Side } from "./errors";

/** Long enough for autovacuum to give way, which it does after a second. */
const LOADER_SETTINGS = { lock_timeout: "3s", maintenance_work_mem: "256MB" };
/** Planning a catalog query takes several times as long as running it, and it is repeated for each table. */
const CATALOG_SETTINGS = { plan_cache_mode: "force_generic_plan" };
const READER_SETTINGS = { ...CATALOG_SETTINGS, max_parallel_workers_per_gather: "0", synchronize_seqscans: "off" };

/** A session's connections. All of them are cut when the session ends. */
export class SessionConnections {
  /** Read tables inside a snapshot. */
  readonly readers = new Pool(() => this.openUpstream(READER_SETTINGS));
  /** Change publications: on the primary, where the upstream is a standby. */
  readonly primaries = new Pool(() => this.openPrimary());
  /** Write changes, and give up soon on a lock. */
  readonly writers = new Pool(() => this.openWriter());
  /** Copy, index and merge. */
  readonly loaders = new Pool(() => this.openWriter(LOADER_SETTINGS));
  readonly applicationName: string;
  /** The upstream database's, for users' expressions. The catalog's watcher keeps them current. */
  surroundings = PINNED_SURROUNDINGS;
  private readonly catalogs = new Pool(() => this.openUpstream(CATALOG_SETTINGS));
  private readonly oneAtATime = pLimit(1);
  private upstreamStartedAt: string | null = null;

  constructor(
    private readonly assignment: Assignment,
    private readonly signal: AbortSignal,
  ) {
    this.applicationName = workerApplicationName(assignment.id);
  }

  /** Runs quick reads of the upstream's present catalog, all through one connection. */
  catalog<Result>(work: (upstream: Connection) => Promise<Result>): Promise<Result> {
    return this.oneAtATime(() => this.catalogs.use(this.signal, work));
  }

  openUpstream(settings: Settings = {}, options: Partial<ConnectionOptions> = {}): Promise<Connection> {
    return this.open("upstream", { settings, ...options }, async (all) => {
      const connection = await Connection.open(this.assignment.definition.upstream_url, all);
      await this.checkSameServer(connection);
      // SQL_ASCII may hold bytes that are no UTF-8. Left to the destination, they hold one table and not the stream.
      await connection.execute(
        "SELECT set_config('client_encoding', 'SQL_ASCII', false) WHERE current_setting('server_encoding') = 'SQL_ASCII'",
      );
      return connection;
    });
  }

  /** `signal` must follow the session's. */
  openWalsender(signal: AbortSignal): Promise<Connection> {
    return this.openUpstream(WALSENDER_SETTINGS, { replication: true, signal });
  }

  async openWriter(settings: Settings = {}): Promise<Connection> {
    const { destination_url, default_privileges } = this.assignment.definition;
    const own = { ...settings, ...settingsForWrites(this.assignment.definition) };
    const writer = await this.open("destination", { settings: own }, (all) => openWriter(destination_url, all));
    setGrantPolicy(writer, default_privileges);
    return writer;
  }

  /** Role and timeline are watched on one server, but an address may lead to several, or to another after a failover. */
  private async checkSameServer(upstream: Connection): Promise<void> {
    const startedAt = await readStartTime(upstream);
    if (startedAt === (this.upstreamStartedAt ??= startedAt)) return;
    upstream.cut();
    throw new TransientError({
      code: "upstream_moved",
      message: "The upstream's address led to another server than before, or the server has restarted.",
      hint: "Tidemark connects again by itself. If this repeats, give an address that leads to one server only.",
    });
  }

  private openPrimary(): Promise<Connection> {
    const { primary_url, upstream_url } = this.assignment.definition;
    return this.open(
      primary_url === null ? "upstream" : "primary",
      { settings: { default_transaction_read_only: "off" } },
      (all) => Connection.open(primary_url ?? upstream_url, all),
    );
  }

  private async open(
    side: Side,
    options: Partial<ConnectionOptions>,
    connect: (options: ConnectionOptions) => Promise<Connection>,
  ): Promise<Connection> {
    try {
      const connection = await connect({ applicationName: this.applicationName, signal: this.signal, ...options });
      setSurroundings(connection, () => this.surroundings);
      return connection;
    } catch (error) {
      (options.signal ?? this.signal).throwIfAborted();
      throw connectionError(side, error);
    }
  }
}
