import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { afterEach, expect } from "vitest";
import type { DefinitionInput } from "../../lib/domain/source/definition";
import { getJob } from "../../lib/operations/jobs/get-job";
import { verifySource } from "../../lib/operations/jobs/verify-source";
import { listEvents } from "../../lib/operations/monitoring/list-events";
import type { Pair, Rig } from "../support/rig";

/** Keeps all that Tidemark sends to a destination. */
export class Wire {
  private received: Buffer[][] = [];
  private readonly sockets = new Set<Socket>();
  private readonly server = createServer((client) => {
    const [server, chunks] = [connect(this.pair.down.server.port, "127.0.0.1"), [] as Buffer[]];
    this.received.push(chunks);
    client.on("data", (chunk) => chunks.push(chunk));
    for (const [from, to] of [
      [client, server],
      [server, client],
    ] as const) {
      this.sockets.add(from.setNoDelay());
      from
        .on("error", () => undefined)
        .on("close", () => to.destroy())
        .pipe(to);
    }
  });

  constructor(
    private readonly pair: Pair,
    private readonly rig: Rig,
  ) {}

  async create(definition: Partial<DefinitionInput>): Promise<this> {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    const url = new URL(this.pair.down.url);
    url.port = String((this.server.address() as AddressInfo).port);
    await this.pair.create({ destination_url: url.href, ...definition });
    return this;
  }

  /** Forgets what has passed so far. */
  clear(): void {
    for (const chunks of this.received) chunks.length = 0;
  }

  /** As it stands, or as the hexadecimal digits of a bytea. */
  has(text: string): boolean {
    const forms = [text, Buffer.from(text).toString("hex")];
    return this.received
      .map((chunks) => Buffer.concat(chunks))
      .some((bytes) => forms.some((form) => bytes.includes(form)));
  }

  /** `seen` must have passed, which shows that a secret would have been found. */
  async expectNoTraceOf(secret: string, seen: string): Promise<void> {
    const { pair } = this;
    expect([this.has(seen), this.has(secret)]).toEqual([true, false]);
    const { definition, ...view } = await pair.view();
    const told = [view, await listEvents(pair.store, pair.name, { limit: 200 }), this.rig.engine.log()];
    expect(JSON.stringify(told)).not.toContain(secret);
  }

  close(): void {
    this.server.close();
    for (const socket of this.sockets) socket.destroy();
  }
}

/** Call it before `useRig`, so that a source is deleted while its wire still stands. */
export function useWires(): (rig: Rig, pair: Pair, definition: Partial<DefinitionInput>) => Promise<Wire> {
  const wires: Wire[] = [];
  afterEach(() => {
    for (const wire of wires.splice(0)) wire.close();
  });
  return (rig, pair, definition) => {
    wires.push(new Wire(pair, rig));
    return wires.at(-1)!.create(definition);
  };
}

export async function verified(pair: Pair): Promise<any> {
  const { id } = await verifySource(pair.store, pair.name, {});
  await pair.jobEnd(id);
  const { result, error } = await getJob(pair.store, id);
  expect(error).toBeNull();
  return result;
}

/** Also finds that no change missed its row, which a mask that differs between the copy and the stream would cause. */
export async function expectVerified(pair: Pair): Promise<void> {
  await pair.wait();
  const result = await verified(pair);
  expect(result, JSON.stringify(result)).toMatchObject({ equal: true });
  expect((await pair.view()).exports.filter(({ drift }) => drift > 0)).toEqual([]);
}

export function columnsOf(pair: Pair, table: string): Promise<string> {
  return pair.down.value(
    `SELECT string_agg(attname, ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = '${table}'::regclass AND attnum > 0 AND NOT attisdropped`,
  );
}

export async function refreshesOf(pair: Pair): Promise<string[]> {
  const { events } = await listEvents(pair.store, pair.name, { limit: 200 });
  return events.flatMap(({ code, table }) => (code === "table_refreshed" ? String(table) : [])).sort();
}
