/**
 * The PgBouncers of a cutover. A pause outlives the client that asked for it, so each phase is stored before it begins,
 * and whichever worker finds it goes on from there. One is resumed only where it leads to the database that has every
 * commit.
 */
import { someNames } from "../../../../domain/format";
import type { PoolerState } from "../../../../domain/jobs/cutover";
import { messageOf, type Problem } from "../../../../domain/problem";
import { PgBouncer, type PooledDatabase } from "../../../../postgres/pgbouncer";
import { pause } from "../../../common/waiting";
import type { JobHost } from "../../job-host";
import { Blocked } from "../checklist";
import { targetOf, type Target } from "./targets";

interface Standing {
  pooler: PgBouncer;
  entry: PooledDatabase | null;
  target: Target | null;
  /** Completes "PgBouncer ...". */
  description: string;
}

const PAUSED = "pgbouncer_paused";
const UNKNOWN_MS_MAX = 20_000;
const UNKNOWN_POLL_MS = 200;

function unusable(message: string, hint: string): Blocked {
  return new Blocked({ code: "pgbouncer_unusable", message, hint });
}

export class Poolers {
  private readonly all: PgBouncer[];

  private constructor(
    private readonly host: JobHost,
    private state: PoolerState,
    urls: readonly string[],
  ) {
    this.all = urls.map((url) => new PgBouncer(url, state.database));
  }

  /** Null where no cutover has any. */
  static async open(host: JobHost): Promise<Poolers | null> {
    const stored = await host.ask((link) => link.readPoolers());
    return stored && new Poolers(host, stored.state, stored.urls);
  }

  get phase(): PoolerState["phase"] {
    return this.state.phase;
  }

  /** Throws unless each can be paused, and leads to the upstream. It changes nothing. */
  async check(): Promise<string> {
    const { database } = this.state;
    for (const { pooler, entry, target, description } of await this.look(this.all)) {
      const found = `PgBouncer ${description}.`;
      if (!entry)
        throw unusable(found, "Check its address, that the user is among its admin_users, and the database's name.");
      if (target === "destination")
        throw unusable(
          found,
          "It has been reloaded too early. Lead it back to the upstream, then edit its file and do not reload it.",
        );
      if (target !== "upstream")
        throw unusable(
          found,
          "Its host, port and dbname must be those of the source's upstream, and afterwards of its destination.",
        );
      if (entry.isPaused)
        throw unusable(`PgBouncer ${pooler.name} has ${database} paused already.`, "Run RESUME there.");
      if (!(await pooler.isAdmin()))
        throw unusable(`The user may not pause PgBouncer ${pooler.name}.`, "Give one of its admin_users.");
      if ((await pooler.countSessionClients()) > 0)
        throw unusable(
          `PgBouncer ${pooler.name} pools ${database} by session, so a pause would wait until its clients leave.`,
          "Use pool_mode = transaction.",
        );
    }
    return `Lead to the upstream: ${someNames(this.all.map(({ name }) => name))}.`;
  }

  async pause(signal: AbortSignal): Promise<void> {
    await this.store({ phase: "paused", hasPaused: true });
    const given = new AbortController();
    // All are awaited, so that no PAUSE arrives after the RESUME that undoes a failure.
    await Promise.allSettled(
      this.all.map((pooler) =>
        pooler.pause(AbortSignal.any([signal, given.signal])).catch((error: unknown) => {
          given.abort(
            unusable(
              `PgBouncer ${pooler.name} could not be paused: ${messageOf(error)}.`,
              "Mend that, and start again.",
            ),
          );
        }),
      ),
    );
    signal.throwIfAborted();
    given.signal.throwIfAborted();
  }

  /** Only once the destination has every commit. When it returns, the point of no return is past. */
  async reload(): Promise<void> {
    await this.store({ phase: "reloading" });
    const standings = await this.findMoved(true);
    if (standings.some(({ target }) => target === "destination")) return;
    throw new Blocked({
      code: "pgbouncer_not_moved",
      message: `After RELOAD no PgBouncer leads to the destination: ${someNames(standings.map(({ description }) => description))}.`,
      hint: `In PgBouncer's file, give ${this.state.database} the destination's host, port and dbname. Do not reload it, and start again.`,
    });
  }

  /** Whether an earlier worker's RELOAD has moved one. */
  async hasMoved(): Promise<boolean> {
    return this.phase === "reloading" && (await this.findMoved(false)).some(({ target }) => target === "destination");
  }

  async decide(phase: "checked" | "resuming" | "withheld" | "undoing"): Promise<void> {
    if (this.phase !== phase) await this.store({ phase });
  }

  /** Of those that only the user may resume. Gives null once none is paused. */
  async watch(message: string, hint: string): Promise<Problem | null> {
    const isPaused = (await this.look(this.all)).some(({ entry }) => entry?.isPaused !== false);
    return isPaused
      ? this.warn({ code: PAUSED, message: `${message}, so ${this.state.database} stays paused in PgBouncer.`, hint })
      : null;
  }

  /** Resumes those that lead where they should by now, and gives a warning of the rest. To be repeated until there is none. */
  async resume(): Promise<Problem | null> {
    const wanted = this.phase === "resuming" ? "destination" : "upstream";
    const waiting = this.all.filter(({ name }) => !this.state.resumed.includes(name));
    const standings = await this.look(waiting, (target) => wanted === "destination" && target !== wanted);
    const left: string[] = [];
    const resumed = [...this.state.resumed];
    await Promise.all(
      standings.map(async ({ pooler, entry, target, description }) => {
        try {
          if (target === wanted && entry?.isPaused && this.state.hasPaused) await pooler.resume();
          if (target === wanted) resumed.push(pooler.name);
          else left.push(description);
        } catch (error) {
          left.push(`${pooler.name} could not be resumed: ${messageOf(error)}`);
        }
      }),
    );
    if (resumed.length > this.state.resumed.length) await this.store({ resumed });
    if (left.length === 0) return null;
    return this.warn({
      code: PAUSED,
      message: `The ${wanted} takes writes, but not every PgBouncer is known to lead there: ${someNames(left.sort())}.${this.state.hasPaused ? ` There ${this.state.database} stays paused.` : ""}`,
      hint:
        wanted === "destination"
          ? "Edit its file to lead to the destination. Tidemark repeats RELOAD, and resumes it."
          : "Lead it back to the upstream, and reload it. Tidemark then resumes it, and makes the destination writable again.",
    });
  }

  /** For a pause that is given up with no store. Throws unless all have answered. */
  async resumeUnmoved(): Promise<void> {
    const standings = this.state.hasPaused ? await this.look(this.all) : [];
    const paused = standings.filter(({ entry, target }) => target === "upstream" && entry?.isPaused);
    await Promise.all(paused.map(({ pooler }) => pooler.resume()));
    const unknown = standings.find(({ entry }) => !entry);
    if (unknown) throw new Error(`PgBouncer ${unknown.description}`);
  }

  /** Also drops their addresses from the store. */
  async forget(): Promise<void> {
    await this.host.ask((link) => link.savePoolers(this.state.sealedUrls, null));
    this.host.worker.warnings.delete(PAUSED);
    this.host.worker.reportSoon();
  }

  private warn(problem: Problem): Problem {
    const { worker } = this.host;
    if (!worker.warnings.has(PAUSED)) worker.addEvent({ level: "error", code: PAUSED, message: problem.message });
    worker.warnings.set(PAUSED, problem);
    worker.reportSoon();
    return problem;
  }

  private async store(change: Partial<PoolerState>): Promise<void> {
    const pgbouncer = { ...this.state, ...change };
    await this.host.ask((link) => link.savePoolers(pgbouncer.sealedUrls, pgbouncer));
    this.state = pgbouncer;
  }

  /** One that does not answer may have moved, so it is asked again for a while before the cutover is given up. */
  private async findMoved(reloads: boolean): Promise<Standing[]> {
    for (const untilMs = performance.now() + UNKNOWN_MS_MAX; ;) {
      const standings = await this.look(this.all, (target) => reloads && target !== "destination");
      const targets = standings.map(({ target }) => target);
      if (targets.includes("destination") || !targets.includes(null) || performance.now() > untilMs) return standings;
      await pause(UNKNOWN_POLL_MS, this.host.signal);
    }
  }

  /** Never fails. Each that `needsReload` is reloaded, and read again. */
  private look(poolers: readonly PgBouncer[], needsReload?: (target: Target | null) => boolean): Promise<Standing[]> {
    const read = async (pooler: PgBouncer): Promise<Standing> => {
      const entry = await pooler.read();
      if (!entry)
        return { pooler, entry, target: null, description: `${pooler.name} has no database ${pooler.database}` };
      const target = await targetOf(pooler, entry, this.host.worker.assignment.definition);
      const place = `${entry.host ?? "its own machine"}:${entry.port}/${entry.database}`;
      const description = `${pooler.name} leads to ${target === "elsewhere" ? place : `the ${target}`}`;
      return { pooler, entry, target, description };
    };
    return Promise.all(
      poolers.map(async (pooler) => {
        try {
          const standing = await read(pooler);
          if (!needsReload?.(standing.target)) return standing;
          // One that refuses a part of its file may have taken the rest.
          await pooler.reload().catch(() => undefined);
          return await read(pooler);
        } catch (error) {
          return {
            pooler,
            entry: null,
            target: null,
            description: `${pooler.name} cannot be used (${messageOf(error)})`,
          };
        }
      }),
    );
  }
}
