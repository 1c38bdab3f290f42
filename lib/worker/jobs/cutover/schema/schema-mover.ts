import { chunksOf } from "../../../../domain/chunks";
import type { CutoverRequest, NotCarried, UpstreamSchema } from "../../../../domain/jobs/cutover";
import { cutOverWithUpstream, needsUpstream } from "../../../../domain/jobs/remedy";
import type { Assignment } from "../../../../domain/source/assignment";
import { isReverse } from "../../../../domain/source/move";
import type { Connection } from "../../../../postgres/connection";
import type { Pool } from "../../../../postgres/pool";
import { isRefusal } from "../../../../schema/ddl/ddl-observer";
import { isWorthSharing } from "../../../../schema/dump/batches";
import { byHand, creationSql, type ByHand } from "../../../../schema/dump/by-hand";
import { tagOf } from "../../../../schema/dump/dump-text";
import { namesOfEventTriggers, noteUnsilenced } from "../../../../schema/dump/event-triggers";
import { install, tryOut, type Assistant, type Sharing, type Trial } from "../../../../schema/dump/install";
import { fillViews, listFillings, type Filling } from "../../../../schema/dump/materialized-views";
import type { Action, DestinationSchema, SchemaPlan } from "../../../../schema/dump/plan-types";
import { compareSchemas } from "../../../../schema/dump/schema-compare";
import { planSchema } from "../../../../schema/dump/schema-plan";
import type { JobHost } from "../../job-host";
import type { JobSession } from "../../job-session";
import { readDestinationSchema, readFingerprint, readUpstreamSchema } from "../../schema/read-schemas";
import type { Checklist } from "../checklist";
import { catchUpWithCatalog } from "../last-rows";

/** Materialized views that took less than this together are filled again in the pause, from the final rows. */
const REFILL_MS_MAX = 250;
const WARMED_AT_ONCE_MAX = 100;

function unknownSchema({ definition, move }: Assignment): UpstreamSchema {
  const item: NotCarried = {
    code: "schema_unknown",
    message: isReverse(move)
      ? "The upstream's schema was never read whole. The destination gets its own triggers and keys back, and lacks what has changed in views, triggers, keys and grants since the move."
      : "The upstream's schema was never read whole, so views, triggers, foreign keys, grants and the like are missing.",
    sql: null,
    remedy: needsUpstream(cutOverWithUpstream(definition.name), "schema_unknown"),
  };
  return { readAt: "", fingerprint: "", role: "", objects: [], notCarried: [item] };
}

/** Brings over the rest of the schema. All that it remembers it can read again, from the store and the destination. */
export class SchemaMover {
  /** The names of the upstream's. */
  eventTriggers: readonly string[] = [];
  private upstream: UpstreamSchema | null = null;
  private planned: SchemaPlan | null = null;
  /** Of the last trial, so that no item repeats a statement of another. */
  private byHand: ByHand | null = null;
  /** By label, since the schema may be read again: the upstream's version of each materialized view when it was filled. */
  private readonly filled = new Map<string, { version: string | undefined; isQuick: boolean }>();

  constructor(
    private readonly host: JobHost,
    private readonly list: Checklist,
    private readonly request: CutoverRequest,
    private readonly assistants: Pool,
  ) {}

  async upstreamSchema(): Promise<UpstreamSchema> {
    if (this.upstream) return this.upstream;
    const stored = await this.host.ask((link) => link.readUpstreamSchema());
    return this.adopt(stored ?? unknownSchema(this.host.worker.assignment));
  }

  async read(session: JobSession, destination: Connection, signal: AbortSignal): Promise<void> {
    const upstreamSchema = await readUpstreamSchema(session, destination, signal);
    await this.list.save({ upstreamSchema });
    this.adopt(upstreamSchema);
    // The tables are compared with this dump, and must hold all that its materialized views were made from.
    await catchUpWithCatalog(this.host, session, signal);
  }

  async isCurrent(session: JobSession): Promise<boolean> {
    return (await readFingerprint(session)) === (await this.upstreamSchema()).fingerprint;
  }

  async plan(destination: Connection, signal: AbortSignal): Promise<SchemaPlan> {
    if (this.planned) return this.planned;
    return this.planFrom(
      destination,
      await readDestinationSchema(destination, this.host.worker.assignment, await this.upstreamSchema(), signal),
    );
  }

  /** Changes nothing. The stream stands still meanwhile, or it would find its tables locked. */
  async check(destination: Connection, signal: AbortSignal): Promise<void> {
    const present = await readDestinationSchema(
      destination,
      this.host.worker.assignment,
      await this.upstreamSchema(),
      signal,
    );
    this.refuseUnsilenced(present);
    const plan = await this.planFrom(destination, present);
    const sqlOf = (this.byHand = byHand(plan));
    const trial = (): Promise<Trial> => tryOut(destination, plan, sqlOf);
    const { notCarried, pausedSeconds } = await (this.host.replication.current()?.ledger.exclusively(trial) ?? trial());
    this.list.notCarried(notCarried);
    if (plan.paused.length > 0) this.list.estimate("installing triggers, foreign keys and row security", pausedSeconds);
    if (plan.paused.some(({ kind }) => kind === "validate"))
      this.list.estimate("validating the foreign keys that meet forced row security", null);
    if (listFillings(plan).some(({ waitsForPause }) => waitsForPause))
      this.list.estimate("filling the materialized views that must wait for it", null);
  }

  /** After `check`: the statements that make those of the wanted objects which are yet to be installed. */
  creationSql(isWanted: (object: Action["object"]) => boolean): string {
    return this.planned && this.byHand ? creationSql(this.planned, this.byHand, isWanted) : "";
  }

  /** Installs all that does not disturb replication. Gives how many statements that took. */
  async prepare(destination: Connection, signal: AbortSignal): Promise<number> {
    return this.installEarly(destination, await this.plan(destination, signal));
  }

  /** Fills the materialized views that need not wait for the pause. */
  async fill(destination: Connection, signal: AbortSignal): Promise<void> {
    const plan = await this.plan(destination, signal);
    const startedAtMs = performance.now();
    const due = listFillings(plan).filter((filling) => !filling.waitsForPause && !this.isFilled(filling));
    const refused = await fillViews(destination, plan, due);
    const { role } = await this.upstreamSchema();
    // Another role's view may lack a grant that comes in the pause. It is tried again there, and reported then.
    for (const [{ view }, rejections] of refused) if (view.owner?.role === role) this.list.notCarried(rejections);
    const isQuick = performance.now() - startedAtMs < REFILL_MS_MAX;
    for (const { view } of due.filter((filling) => !refused.has(filling)))
      this.filled.set(view.label, { version: view.version, isQuick });
  }

  /** Has the sessions read the catalog of the tables that the pause will alter, which is a third of that work. */
  async warmUp(destination: Connection, signal: AbortSignal): Promise<void> {
    const { paused } = await this.plan(destination, signal);
    const tables = new Set(paused.flatMap(({ object }) => (object.choice === "replicated" && object.relation) || []));
    const read = async (connection: Connection): Promise<boolean> => {
      for (const some of chunksOf([...tables], WARMED_AT_ONCE_MAX))
        await connection
          .execute(some.map((table) => `SELECT FROM ${table} LIMIT 0`).join(";"))
          .catch((error: unknown) => {
            if (!isRefusal(error)) throw error;
          });
      return true;
    };
    // The pause can do without a second connection.
    await Promise.all([read(destination), this.assistantFor(paused, signal)?.(read).catch(() => false)]);
  }

  /** `first` runs before the statements of the pause. */
  async finish(destination: Connection, signal: AbortSignal, first: Sharing["first"]): Promise<number> {
    const plan = await this.plan(destination, signal);
    await this.installEarly(destination, plan);
    this.list.notCarried(plan.notCarried.map((note) => (note.afterwards ? { ...note, sql: note.afterwards } : note)));
    const due = listFillings(plan).filter(
      (filling) => filling.waitsForPause || !this.isFilled(filling) || this.filled.get(filling.view.label)?.isQuick,
    );
    // Those that need not wait read the tables before row security is on, as their exempt owners do upstream.
    const refused = await fillViews(
      destination,
      plan,
      due.filter(({ waitsForPause }) => !waitsForPause),
    );
    await this.run(destination, plan, plan.paused, { assistant: this.assistantFor(plan.paused, signal), first });
    const rest = due.filter((filling) => filling.waitsForPause || refused.has(filling));
    this.list.notCarried([...(await fillViews(destination, plan, rest)).values()].flat());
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

  private adopt(upstream: UpstreamSchema): UpstreamSchema {
    [this.upstream, this.planned] = [upstream, null];
    this.eventTriggers = namesOfEventTriggers(upstream.objects);
    return upstream;
  }

  private async planFrom(destination: Connection, present: DestinationSchema): Promise<SchemaPlan> {
    const upstream = await this.upstreamSchema();
    const made = await this.host.ask((link) => link.readMadeMarks());
    const comparison = await compareSchemas(destination, upstream, present, this.request.upstream_lost);
    this.planned = planSchema(upstream, present, comparison, made);
    this.list.notCarried([...upstream.notCarried, ...this.planned.notCarried]);
    return this.planned;
  }

  /** Comparing and trying are DDL too. What such a trigger does may outlast a rollback, and would falsify the findings. */
  private refuseUnsilenced(present: DestinationSchema): void {
    const theirs = present.objects.filter(
      (one) => one.type === "EVENT TRIGGER" && this.eventTriggers.includes(tagOf(one)),
    );
    const notes = theirs.flatMap((trigger) => noteUnsilenced(trigger, present));
    if (notes.every(({ code }) => this.request.accept.includes(code))) return;
    this.list.notCarried(notes);
    this.list.refuseBlockers();
  }

  private isFilled({ view }: Filling): boolean {
    const filled = this.filled.get(view.label);
    return filled !== undefined && filled.version === view.version;
  }

  /** None with event triggers: silencing one updates its row, which two transactions cannot do at once. */
  private assistantFor(actions: readonly Action[], signal: AbortSignal): Assistant | undefined {
    if (this.eventTriggers.length > 0 || !isWorthSharing(actions)) return undefined;
    return (work) => this.assistants.use(signal, work);
  }

  private async run(
    destination: Connection,
    plan: SchemaPlan,
    actions: readonly Action[],
    sharing?: Sharing,
  ): Promise<void> {
    // A plan that was cut short is made again, from what the destination has by then.
    this.planned = null;
    this.list.notCarried(await install(destination, plan, actions, sharing));
    this.planned = plan;
  }

  private async installEarly(destination: Connection, plan: SchemaPlan): Promise<number> {
    const { early } = plan;
    if (early.length === 0) return 0;
    const { installed } = await this.host.ask((link) => link.readCutoverState());
    const marks = early.flatMap(({ mark }) => mark ?? []);
    for (const mark of marks) installed[mark] = "";
    if (marks.length > 0) await this.list.save({ state: { installed } });
    for (const { object } of early) this.filled.delete(object.label);
    await this.run(destination, plan, early);
    plan.early = [];
    this.byHand = null;
    return early.length;
  }
}
