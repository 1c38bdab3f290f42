import type { NotCarried, UpstreamObject, UpstreamSchema } from "../../domain/cutover";
import type { Connection } from "../../postgres/connection";
import type { JobHost } from "../job-host";
import type { Session } from "../session";
import { Blocked, type Checklist } from "./checklist";
import { fillViews, install, tryOut, type Rejection } from "./install";
import { readDestinationSchema, readFingerprint, readUpstreamSchema } from "./read-schemas";
import { digestOf, planSchema, type SchemaPlan } from "./schema-plan";

/** Materialized views that took less than this together are filled again in the pause, from the final rows. */
const REFILL_MS_MAX = 250;

const NO_SCHEMA: UpstreamSchema = {
  readAt: "",
  fingerprint: "",
  role: "",
  objects: [],
  notCarried: [
    {
      code: "schema_unknown",
      message:
        "The upstream's schema was never read whole, so views, triggers, foreign keys, grants and the like are missing. Restore them from a backup or your migrations.",
      sql: null,
    },
  ],
};

/** Brings over the rest of the schema. All that it remembers it can read again, from the store and the destination. */
export class SchemaMover {
  private upstream: UpstreamSchema | null = null;
  private planned: SchemaPlan | null = null;
  private toRefill: UpstreamObject[] = [];

  constructor(
    private readonly host: JobHost,
    private readonly list: Checklist,
  ) {}

  async upstreamSchema(): Promise<UpstreamSchema> {
    return (this.upstream ??= (await this.host.ask((link) => link.readUpstreamSchema())) ?? NO_SCHEMA);
  }

  async read(session: Session, destination: Connection, signal: AbortSignal): Promise<void> {
    const upstreamSchema = await readUpstreamSchema(session, destination, signal);
    await this.list.save({ upstreamSchema });
    [this.upstream, this.planned] = [upstreamSchema, null];
  }

  async isCurrent(session: Session): Promise<boolean> {
    return (await readFingerprint(session)) === (await this.upstreamSchema()).fingerprint;
  }

  async plan(destination: Connection, signal: AbortSignal): Promise<SchemaPlan> {
    if (this.planned) return this.planned;
    const upstream = await this.upstreamSchema();
    const { installed } = await this.host.ask((link) => link.readCutoverState());
    const present = await readDestinationSchema(destination, this.host.worker.assignment, signal);
    this.planned = planSchema(upstream, present, installed);
    this.list.notCarried([...upstream.notCarried, ...this.planned.notCarried]);
    return this.planned;
  }

  /** Changes nothing. The stream stands still meanwhile, or it would find its tables locked. */
  async check(destination: Connection, signal: AbortSignal): Promise<void> {
    const plan = await this.plan(destination, signal);
    const trial = (): Promise<Rejection[]> => tryOut(destination, plan);
    const rejections = await (this.host.replication.current()?.ledger.exclusively(trial) ?? trial());
    this.report(rejections);
    const vital = rejections.find(({ isVital }) => isVital);
    if (vital)
      throw new Blocked({
        code: "schema_rejected",
        message: vital.message,
        hint: "Create what it needs in the destination, as a superuser if that takes one, and start again.",
      });
  }

  /** Installs all that does not disturb replication. Gives how many statements that took. */
  async prepare(destination: Connection, signal: AbortSignal): Promise<number> {
    const plan = await this.plan(destination, signal);
    const { early } = plan;
    this.report(await install(destination, early));
    if (early.length > 0) {
      const { installed } = await this.host.ask((link) => link.readCutoverState());
      for (const { object, kind } of early)
        if (kind === "install" && object.choice === null) installed[object.label] = digestOf(object);
      await this.list.save({ state: { installed } });
    }
    plan.early = [];

    const startedAtMs = performance.now();
    const { filled, rejections } = await fillViews(
      destination,
      plan.carried.filter(({ populated }) => populated),
      false,
    );
    if (performance.now() - startedAtMs < REFILL_MS_MAX) this.toRefill.push(...filled);
    this.report(rejections);
    return early.length;
  }

  async finish(destination: Connection, signal: AbortSignal): Promise<number> {
    const refilled = await fillViews(destination, this.toRefill.splice(0), true);
    await this.prepare(destination, signal);
    const { paused } = await this.plan(destination, signal);
    this.report([...refilled.rejections, ...(await install(destination, paused))]);
    return paused.length;
  }

  /** Gives how many keys are valid now, and how many are not. */
  async validate(destination: Connection, signal: AbortSignal): Promise<{ valid: number; invalid: number }> {
    const { after } = await this.plan(destination, signal);
    const rejections = await install(destination, after);
    this.report(rejections);
    return { valid: after.length - rejections.length, invalid: rejections.length };
  }

  private report(rejections: readonly Rejection[]): void {
    this.list.notCarried(rejections.map(({ code, message, sql }): NotCarried => ({ code, message, sql })));
  }
}
