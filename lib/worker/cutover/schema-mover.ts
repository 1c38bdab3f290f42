import type { NotCarried, UpstreamObject, UpstreamSchema } from "../../domain/cutover";
import type { Connection } from "../../postgres/connection";
import type { JobHost } from "../job-host";
import type { Session } from "../session";
import type { Checklist } from "./checklist";
import { fillViews, findUnfilled, install, tryOut } from "./install";
import type { SchemaPlan } from "./plan-types";
import { readDestinationSchema, readFingerprint, readUpstreamSchema } from "./read-schemas";
import { digestOf, planSchema } from "./schema-plan";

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

/** The materialized views whose rows do not depend on row security. */
function unguardedViews({ carried, guards }: SchemaPlan): UpstreamObject[] {
  return carried.filter(({ id, populated }) => populated && !guards.has(id));
}

/** Brings over the rest of the schema. All that it remembers it can read again, from the store and the destination. */
export class SchemaMover {
  private upstream: UpstreamSchema | null = null;
  private planned: SchemaPlan | null = null;
  /** By label, since the schema may be read again. */
  private readonly toRefill = new Set<string>();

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
    const trial = (): Promise<NotCarried[]> => tryOut(destination, plan);
    this.list.notCarried(await (this.host.replication.current()?.ledger.exclusively(trial) ?? trial()));
  }

  /** Installs all that does not disturb replication. Gives how many statements that took. */
  async prepare(destination: Connection, signal: AbortSignal): Promise<number> {
    const plan = await this.plan(destination, signal);
    const count = await this.installEarly(destination, plan);
    const startedAtMs = performance.now();
    const views = await findUnfilled(destination, unguardedViews(plan));
    // One that is refused may lack a grant that comes in the pause. It is tried again there, and reported then.
    await fillViews(destination, plan, views);
    if (performance.now() - startedAtMs < REFILL_MS_MAX) for (const { label } of views) this.toRefill.add(label);
    return count;
  }

  async finish(destination: Connection, signal: AbortSignal): Promise<number> {
    const plan = await this.plan(destination, signal);
    await this.installEarly(destination, plan);
    const quick = unguardedViews(plan).filter(({ label }) => this.toRefill.has(label));
    const unfilled = await findUnfilled(destination, quick);
    this.list.notCarried(
      await fillViews(
        destination,
        plan,
        quick.filter((view) => !unfilled.includes(view)),
      ),
    );
    this.toRefill.clear();
    this.list.notCarried(await install(destination, plan, plan.paused));
    const views = plan.carried.filter(({ populated }) => populated);
    this.list.notCarried(await fillViews(destination, plan, await findUnfilled(destination, views)));
    return plan.paused.length;
  }

  /** Gives how many keys are valid now, and how many are not. */
  async validate(destination: Connection, signal: AbortSignal): Promise<{ valid: number; invalid: number }> {
    const plan = await this.plan(destination, signal);
    const { after } = plan;
    const rejections = await install(destination, plan, after);
    this.list.notCarried(rejections);
    return { valid: after.length - rejections.length, invalid: rejections.length };
  }

  private async installEarly(destination: Connection, plan: SchemaPlan): Promise<number> {
    const { early } = plan;
    if (early.length === 0) return 0;
    const { installed } = await this.host.ask((link) => link.readCutoverState());
    const marks = early.flatMap(({ mark }) => mark ?? []);
    for (const mark of marks) installed[mark] = "";
    if (marks.length > 0) await this.list.save({ state: { installed } });
    this.list.notCarried(await install(destination, plan, early));
    for (const { object, kind } of early)
      if (kind === "install" && object.choice === null) installed[object.label] = digestOf(object);
    await this.list.save({ state: { installed } });
    plan.early = [];
    return early.length;
  }
}
