/** A large table's first copy, under writes and with an interruption at regular times. */
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import type { SourceView } from "../lib/domain/views/view";
import { until } from "../test/support/until";
import { Figures } from "./figures";
import { TidemarkPeer } from "./peers";
import { secondsOf, withClient, type Stage } from "./stage";
import { readUsage } from "./usage";

/** Seven of them fill a page, so these make 10 GB. */
const ROWS = 8_550_000;
const NOTE_CHARS = 1024;
/** In binary COPY: the count of columns, and a length before each of a bigint, an integer and the note. */
const SENT_ROW_BYTES = 2 + 3 * 4 + 8 + 4 + NOTE_CHARS;
const INTERRUPTION_SECONDS = 30;
const SNAPSHOT_SECONDS_MAX = 20;
const COPY_SECONDS_MAX = 7200;
const SAMPLE_MS = 200;
const WRITE_GAP_MS = 20;
const UPDATES_PER_WRITE = 8;

const OF_WORKER = "application_name ~ '^tidemark [0-9a-f]{8}-' AND backend_type = 'client backend'";

/** Each 20 ms: eight updates of random rows, a delete and an insert. Gives the rows changed. */
async function writeUntil(client: pg.Client, rows: number, stop: AbortSignal): Promise<number> {
  const randomId = (): number => 1 + Math.floor(Math.random() * rows);
  let changed = 0;
  for (let next = rows + 1; !stop.aborted; next++) {
    const gap = sleep(WRITE_GAP_MS);
    await client.query(
      `UPDATE large SET n = n + 1 WHERE id IN (${Array.from({ length: UPDATES_PER_WRITE }, randomId).join()});
       DELETE FROM large WHERE id = ${randomId()}; INSERT INTO large VALUES (${next}, 0, repeat('x', ${NOTE_CHARS}))`,
    );
    changed += UPDATES_PER_WRITE + 2;
    await gap;
  }
  return changed;
}

function viewOf(stage: Stage, source: string): Promise<SourceView> {
  return stage.product.api("GET", `/sources/${source}`) as Promise<SourceView>;
}

/** The most that was seen of each worker, and of any snapshot. */
class Samples {
  readonly readBytes = new Map<number, number>();
  peakMegabytes = 0;
  snapshotSeconds = 0;
  /** Null between workers. */
  pid: number | null = null;

  constructor(
    private readonly stage: Stage,
    private readonly source: string,
    private readonly upstream: pg.Client,
  ) {}

  async take(): Promise<void> {
    const { rows } = await this.upstream.query<{ seconds: number | null }>(
      `SELECT extract(epoch FROM max(clock_timestamp() - xact_start))::float8 AS seconds FROM pg_stat_activity
       WHERE ${OF_WORKER} AND backend_xmin IS NOT NULL`,
    );
    this.snapshotSeconds = Math.max(this.snapshotSeconds, rows[0]?.seconds ?? 0);
    const { pid } = (await viewOf(this.stage, this.source)).worker;
    const [io, usage] =
      pid === null ? [] : await Promise.all([readFile(`/proc/${pid}/io`, "utf8"), readUsage(pid)]).catch(() => []);
    this.pid = io ? pid : null;
    if (pid !== null && io) this.readBytes.set(pid, Number(/^rchar: (\d+)/m.exec(io)?.[1]));
    this.peakMegabytes = Math.max(this.peakMegabytes, usage?.peakMegabytes ?? 0);
  }
}

/** Samples until `stop` aborts, and meanwhile causes each kind of interruption in turn. Gives their number. */
async function interruptUntil(
  { peer, upstream, samples }: { peer: TidemarkPeer; upstream: pg.Client; samples: Samples },
  gapMs: number,
  stop: AbortSignal,
): Promise<number> {
  const kinds = [
    () => Promise.resolve(samples.pid !== null && process.kill(samples.pid, "SIGKILL")),
    () => upstream.query("BEGIN; LOCK large; COMMIT"),
    () => peer.pause().then(() => peer.resume()),
    () =>
      upstream.query(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE ${OF_WORKER} AND query ~ '^COPY'`),
  ];
  let count = 0;
  for (const startedAtMs = performance.now(); !stop.aborted;) {
    await samples.take();
    if (performance.now() - startedAtMs >= (count + 1) * gapMs) await kinds[count++ % kinds.length]?.();
    await sleep(SAMPLE_MS);
  }
  return count;
}

/** `wait` would be refused while the source is paused. */
async function awaitStreaming(stage: Stage, source: string): Promise<void> {
  const isStreaming = async (): Promise<boolean> => (await viewOf(stage, source)).exports[0]?.status === "streaming";
  await until("the table streams", isStreaming, COPY_SECONDS_MAX);
}

export async function measureLongCopy(stage: Stage, runs: number): Promise<Figures> {
  const [database, rows] = [await stage.newDatabase(stage.upstream), stage.scaled(ROWS)];
  const url = stage.upstream.url(database);
  await stage.upstream.psql(
    database,
    `CREATE TABLE large AS SELECT g::bigint AS id, 0 AS n, repeat(md5(g::text), ${NOTE_CHARS / 32}) AS note
     FROM generate_series(1, ${rows}) g; ALTER TABLE large ADD PRIMARY KEY (id); ANALYZE large`,
  );
  const size = await stage.upstream.psql(database, "SELECT round(pg_table_size('large') / 1e9, 2)");
  const figures = new Figures(
    `First copy of a ${size.trim()} GB table under writes, interrupted every ${INTERRUPTION_SECONDS} s, with snapshot_seconds_max ${SNAPSHOT_SECONDS_MAX}`,
  );
  for (let run = 0; run < runs; run++) {
    const peer = new TidemarkPeer(stage, database, await stage.newDatabase(stage.destination));
    await stage.upstream.query(database, "DELETE FROM large WHERE id > $1", [rows]);
    await stage.settle();
    const ended = new AbortController();
    const writing = withClient(url, (client) => writeUntil(client, rows, ended.signal));
    await peer.define({ snapshot_seconds_max: SNAPSHOT_SECONDS_MAX });
    await withClient(url, async (upstream) => {
      const samples = new Samples(stage, peer.copy, upstream);
      const interrupting = interruptUntil({ peer, upstream, samples }, INTERRUPTION_SECONDS * 1000, ended.signal);
      const seconds = await secondsOf(() => awaitStreaming(stage, peer.copy)).finally(() => {
        ended.abort();
      });
      figures.add("from create to streaming", seconds, "s");
      figures.add("interruptions", await interrupting, "");
      figures.add("rows changed upstream", (await writing) / seconds, "a second");
      const readBytes = [...samples.readBytes.values()].reduce((sum, bytes) => sum + bytes, 0);
      figures.add("all that workers read, over the table's rows", readBytes / (rows * SENT_ROW_BYTES), "times");
      figures.add("age of the oldest snapshot", samples.snapshotSeconds, "s");
      figures.add("worker's peak memory", samples.peakMegabytes, "MB");
    });
    await peer.wait();
    await stage.requireEqual(database, peer.copy);
    await peer.remove();
  }
  await stage.dropDatabase(stage.upstream, database);
  return figures;
}
