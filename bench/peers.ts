import type { DefinitionInput } from "../lib/domain/source/definition";
import type { TableRule } from "../lib/domain/source/rules";
import type { SourceView } from "../lib/domain/views/view";
import { runProgram } from "../test/support/run-program";
import { untilRow, withClient, type Stage } from "./stage";
import { readUsage, type Usage } from "./usage";

/** `fetch` gives up on an answer after five minutes. */
const WAIT_SECONDS = 280;
const WAITS_MAX = 12;

/** One way of replicating an upstream database into a destination database of its own. */
export interface Peer {
  readonly name: string;
  readonly copy: string;
  /** Untimed: what a user does by hand beforehand. */
  prepare(): Promise<void>;
  /** From nothing to streaming. */
  create(): Promise<void>;
  pause(): Promise<void>;
  resume(): Promise<void>;
  /** Of the process that moves the rows, where that is ours. */
  usage(): Promise<Usage | null>;
  remove(): Promise<void>;
}

export class TidemarkPeer implements Peer {
  readonly name: string;
  private readonly destinationUrl: string;
  private readonly rules: TableRule[];

  constructor(
    private readonly stage: Stage,
    private readonly database: string,
    readonly copy: string,
    { url = stage.destination.url(copy), name = "Tidemark", rules = [] as TableRule[] } = {},
  ) {
    [this.destinationUrl, this.name, this.rules] = [url, name, rules];
  }

  prepare(): Promise<void> {
    return Promise.resolve();
  }

  async create(tables: string[] | "all" = "all"): Promise<void> {
    await this.define({ tables });
    await this.wait();
  }

  /** Does not wait for the copy. */
  async define(more: Partial<DefinitionInput>): Promise<void> {
    await this.stage.product.api("POST", "/sources", {
      name: this.copy,
      table_rules: this.rules,
      upstream_url: this.stage.upstream.url(this.database),
      destination_url: this.destinationUrl,
      ...more,
    });
  }

  async wait(): Promise<void> {
    const route = `/api/v1/sources/${this.copy}/wait`;
    for (let waits = 1; ; waits++) {
      const { status, text } = await this.stage.product.call("POST", route, { timeout_seconds: WAIT_SECONDS });
      if (status === 200) return;
      if (status !== 408 || waits === WAITS_MAX) throw new Error(`${route} answered ${status}: ${text}`);
    }
  }

  async pause(): Promise<void> {
    await this.call("/pause");
  }

  async resume(): Promise<void> {
    await this.call("/resume");
  }

  call(route: string, body: object = {}): Promise<unknown> {
    return this.stage.product.api("POST", `/sources/${this.copy}${route}`, body);
  }

  async usage(): Promise<Usage | null> {
    const { worker } = (await this.stage.product.api("GET", `/sources/${this.copy}`)) as SourceView;
    return worker.pid === null ? null : readUsage(worker.pid);
  }

  /** Leaves the copy as it is. */
  async detach(): Promise<void> {
    await this.stage.product.api("DELETE", `/sources/${this.copy}`);
  }

  async remove(): Promise<void> {
    await this.detach();
    await this.stage.dropDatabase(this.stage.destination, this.copy);
  }
}

/** A subscription with `binary = true`, and otherwise as it comes unless `streaming` is given. */
export class NativePeer implements Peer {
  readonly name: string;
  private readonly options: string;

  constructor(
    private readonly stage: Stage,
    private readonly database: string,
    readonly copy: string,
    streaming?: "off" | "on",
  ) {
    this.name = streaming ? `native, streaming = ${streaming}` : "native";
    this.options = streaming ? `binary = true, streaming = ${streaming}` : "binary = true";
  }

  async prepare(): Promise<void> {
    await this.stage.destination.psql(this.copy, await dumpSchema(this.stage, this.database));
  }

  async create(): Promise<void> {
    const { upstream, destination } = this.stage;
    // pglogical keeps tables of its own in the upstream, which this copy lacks.
    const tables = this.stage.hasPglogical ? "TABLES IN SCHEMA public" : "ALL TABLES";
    await upstream.query(this.database, `CREATE PUBLICATION ${this.copy} FOR ${tables}`);
    await withClient(destination.url(this.copy), async (client) => {
      await client.query(
        `CREATE SUBSCRIPTION ${this.copy} CONNECTION '${upstream.url(this.database)}' PUBLICATION ${this.copy} WITH (${this.options})`,
      );
      // A table that is synchronized ('s') is marked ready only when more WAL comes, which an idle upstream delays.
      await untilRow(
        client,
        "SELECT WHERE NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate NOT IN ('s', 'r'))",
        25,
      );
    });
  }

  async pause(): Promise<void> {
    await this.stage.destination.query(this.copy, `ALTER SUBSCRIPTION ${this.copy} DISABLE`);
    await withClient(this.stage.upstream.url(), (client) =>
      untilRow(client, `SELECT FROM pg_replication_slots WHERE slot_name = '${this.copy}' AND NOT active`),
    );
  }

  async resume(): Promise<void> {
    await this.stage.destination.query(this.copy, `ALTER SUBSCRIPTION ${this.copy} ENABLE`);
  }

  usage(): Promise<null> {
    return Promise.resolve(null);
  }

  async remove(): Promise<void> {
    await this.stage.destination.query(this.copy, `DROP SUBSCRIPTION ${this.copy}`);
    await this.stage.upstream.query(this.database, `DROP PUBLICATION ${this.copy}`);
    await this.stage.dropDatabase(this.stage.destination, this.copy);
  }
}

export function dumpSchema({ upstream }: Stage, database: string, ...flags: string[]): Promise<string> {
  const what = flags.length > 0 ? flags : ["--schema-only"];
  return runProgram(upstream.binary("pg_dump"), [...what, "--no-publications", upstream.url(database)]);
}

export async function newPeers(stage: Stage, database: string): Promise<[TidemarkPeer, NativePeer]> {
  return [
    new TidemarkPeer(stage, database, await stage.newDatabase(stage.destination)),
    new NativePeer(stage, database, await stage.newDatabase(stage.destination)),
  ];
}

/** Neither always goes first. */
export function inTurn<Item>(items: readonly Item[], run: number): Item[] {
  return run % 2 === 0 ? [...items] : items.toReversed();
}
