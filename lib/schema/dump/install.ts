/** Runs a schema plan's actions in the destination. One that the server refuses is reported, and stops no other. */
import type { NotCarried } from "../../domain/jobs/cutover";
import type { Connection } from "../../postgres/connection";
import { quoteLiteral } from "../../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../../postgres/sqlstate";
import { isRefusal } from "../ddl/ddl-observer";
import { underGrantPolicy } from "../ddl/default-grants";
import { batchesOf, runBatches, type Batch, type Runners } from "./batches";
import type { ByHand } from "./by-hand";
import { ROUTINES } from "./dump-text";
import { silenced } from "./event-triggers";
import { userMappingNote, type Action, type SchemaPlan } from "./plan-types";
import { guardOf } from "./row-guards";

/** A relation, object, function or schema of that name exists. */
const DUPLICATES = ["42P07", "42710", "42723", "42P06"];
/** Kinds that share their names with other kinds, so that a duplicate is something else. */
const SHARE_NAMES = [
  ...ROUTINES,
  "AGGREGATE",
  "TABLE",
  "VIEW",
  "MATERIALIZED VIEW",
  "SEQUENCE",
  "TYPE",
  "DOMAIN",
  "INDEX",
  "CONSTRAINT",
];
/** A GRANT or REVOKE on another role's object only warns. */
const WITHOUT_EFFECT = ["01006", "01007"];
/** A column that is not published. */
const UNDEFINED_COLUMN = "42703";
/** No row depends on these, and some lock replicated tables or their sequences. */
const NOT_FOR_TRIALS = ["ACL", "COMMENT", "POLICY", "STATISTICS", "SEQUENCE OWNED BY", "TABLE ATTACH", "INDEX ATTACH"];
const UNFLUSHED = "SET LOCAL synchronous_commit = off";
/** So the second connection ends a deadlock between the two long before the server would. */
const GIVING_WAY = "SET LOCAL lock_timeout = '50ms'";
const OUT_OF_LOCKS = "53200";
const VERBS: Record<Action["kind"], string> = {
  install: "create",
  own: "set the owner of",
  close: "take rights from",
  remove: "remove",
  fill: "fill",
  validate: "validate",
};

interface Refusal {
  code?: string | undefined;
  message?: string | undefined;
}

function rejectionOf({ object, kind, sql, isHarmless }: Action, { code, message }: Refusal): NotCarried {
  const changesNothing = kind === "validate" || ["COMMENT", "DEFAULT ACL"].includes(object.type);
  return {
    code: kind === "validate" ? "not_validated" : "rejected",
    message: `The destination could not ${VERBS[kind]} ${object.label}: ${String(message)}.`,
    sql: DUPLICATES.includes(code ?? "") ? `-- First rename or drop what has this name.\n${sql}` : sql,
    remedy: {
      text:
        code === SQLSTATE.insufficientPrivilege
          ? "Run the SQL as a superuser."
          : "Remove the cause that the server gives, and run the SQL.",
    },
    blocks: !isHarmless && !changesNothing && !(code === UNDEFINED_COLUMN && kind !== "fill"),
  };
}

/** Runs actions in turn, and withholds those whose guards are lacking. */
class Outcome {
  readonly refused = new Map<Action, Refusal>();
  private readonly withheld = new Map<string, string[]>();

  constructor(
    private readonly destination: Connection,
    private readonly plan: SchemaPlan,
  ) {}

  /** Runs `sql` for the action. False if that failed. */
  async run(action: Action, sql: string): Promise<boolean> {
    const { object, kind, guards = [] } = action;
    const { client } = this.destination;
    if (guards.some((guard) => this.plan.lacking.has(guard))) {
      this.withheld.set(object.label, [...(this.withheld.get(object.label) ?? []), action.sql]);
      return true;
    }
    const hear = (notice: Refusal): void => {
      if (WITHOUT_EFFECT.includes(notice.code ?? "")) this.refused.set(action, notice);
    };
    client.on("notice", hear);
    try {
      await this.destination.execute(sql);
      return true;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const isClash = this.plan.creations.get(object.id) === action && SHARE_NAMES.includes(object.type);
      // Otherwise an interrupted run made it, or its parent's statement did.
      if (isClash || !DUPLICATES.includes(error.code ?? "")) {
        this.refused.set(action, error);
        this.plan.lacking.add(guardOf(kind, object));
      }
      return false;
    } finally {
      client.off("notice", hear);
    }
  }

  /** False if anything was withheld, refused or without effect. Each is then to be run alone, which finds out which. */
  async runTogether(actions: readonly Action[], sql: string): Promise<boolean> {
    const { client } = this.destination;
    if (actions.some(({ guards }) => guards?.some((guard) => this.plan.lacking.has(guard)))) return false;
    const notices: Refusal[] = [];
    const hear = (notice: Refusal): void => void notices.push(notice);
    client.on("notice", hear);
    try {
      await this.destination.execute(sql);
      return !notices.some(({ code }) => WITHOUT_EFFECT.includes(code ?? ""));
    } catch (error) {
      if (!isRefusal(error)) throw error;
      return false;
    } finally {
      client.off("notice", hear);
    }
  }

  /** In a transaction, which goes on past those that are refused. */
  async tryAll(actions: readonly Action[]): Promise<void> {
    const { destination } = this;
    const saved = (sql: string): string => `SAVEPOINT action; ${sql}\n; RELEASE action`;
    for (const batch of batchesOf(actions)) {
      if (batch.length > 1) {
        await destination.execute("SAVEPOINT batch");
        const isDone = await this.runTogether(batch, silenced(destination, batch.map(({ sql }) => sql).join("\n;")));
        await destination.execute(`${isDone ? "" : "ROLLBACK TO batch; "}RELEASE batch`);
        if (isDone) continue;
      }
      for (const action of batch)
        if (!(await this.run(action, saved(unheard(destination, action, action.sql)))))
          await destination.execute("ROLLBACK TO action; RELEASE action");
    }
  }

  /** The statements open the rows, so a trial does not show them: the cutover runs them once it is safe. */
  withholdings(isTrial: boolean): NotCarried[] {
    return [...this.withheld].map(([label, statements]) => ({
      code: "access_withheld",
      message: `${label} would show rows that the upstream's row security hides, since a policy or an owner is not carried.`,
      sql: isTrial ? null : `-- Only once that policy or owner is in place:\n${statements.join("\n")}`,
      remedy: { text: "Run the SQL of the items missing_role, owners and rejected, which bring that policy or owner." },
    }));
  }
}

/** A statement about an event trigger fires none, and must not have its work undone. */
function unheard(destination: Connection, { object }: Action, sql: string): string {
  return object.type === "EVENT TRIGGER" ? sql : silenced(destination, sql);
}

/** What evaluates the user's expressions gets the upstream's settings, until its transaction ends. */
function withSurroundings({ kind, sql }: Action, { surroundings }: SchemaPlan): string {
  if (kind !== "fill" && kind !== "validate") return sql;
  const settings = Object.entries(surroundings).map(
    ([name, value]) => `pg_catalog.set_config(${quoteLiteral(name)}, ${quoteLiteral(value)}, true)`,
  );
  return `SET LOCAL search_path TO DEFAULT; SELECT ${settings.join(", ")};\n${sql}`;
}

/** Lends a second connection to the destination. */
export type Assistant = (work: (connection: Connection) => Promise<boolean>) => Promise<boolean>;

export interface Sharing extends Pick<Runners, "first"> {
  assistant?: Assistant | undefined;
}

/** In short transactions, so that no lock is held for long. They are durable once this returns. */
export async function install(
  destination: Connection,
  plan: SchemaPlan,
  actions: readonly Action[],
  { assistant, first }: Sharing = {},
): Promise<NotCarried[]> {
  const outcome = new Outcome(destination, plan);
  const sqlOf = (action: Action): string => {
    const sql = withSurroundings(action, plan);
    return action.kind === "fill" || action.kind === "validate" ? sql : underGrantPolicy(destination, sql);
  };
  const together = (batch: Batch): string => `${UNFLUSHED}; ${silenced(destination, batch.map(sqlOf).join("\n;"))}`;
  const run = async (batch: Batch): Promise<void> => {
    if (batch.length > 1 && (await outcome.runTogether(batch, together(batch)))) return;
    for (const action of batch)
      await outcome.run(action, `${UNFLUSHED}; ${unheard(destination, action, sqlOf(action))}`);
  };
  const tryAside =
    assistant &&
    ((batch: Batch) =>
      assistant((second) =>
        new Outcome(second, plan).runTogether(batch, `${GIVING_WAY}; ${together(batch)}`).catch((error: unknown) => {
          if (sqlStateOf(error) !== SQLSTATE.lockNotAvailable) throw error;
          return false;
        }),
      ));
  await runBatches(actions, { run, tryAside, first });
  // A commit that waits for the disk takes the earlier ones with it.
  await destination.execute("UPDATE tidemark.format SET version = version");
  const rejections = [...outcome.refused].map(([action, refusal]) =>
    rejectionOf({ ...action, sql: withSurroundings(action, plan) }, refusal),
  );
  return [...rejections, ...outcome.withholdings(false)];
}

export interface Trial {
  notCarried: NotCarried[];
  /** What the statements of the pause would take. Null if none was tried. */
  pausedSeconds: number | null;
}

/** Finds out what would be refused, in a transaction that is rolled back. It fills no view and validates no constraint. */
export async function tryOut(destination: Connection, plan: SchemaPlan, sqlOf: ByHand): Promise<Trial> {
  const outcome = new Outcome(destination, { ...plan, lacking: new Set(plan.lacking) });
  const paused = plan.paused.filter(({ kind }) => kind !== "validate");
  const timed = { count: 0, ms: 0 };
  await destination.execute("BEGIN");
  try {
    await outcome.tryAll(plan.early.filter(({ kind }) => kind !== "validate"));
    for (const batch of batchesOf(paused)) {
      const startedAtMs = performance.now();
      await outcome.tryAll(batch);
      timed.count += batch.length;
      timed.ms += performance.now() - startedAtMs;
    }
  } catch (error) {
    // One transaction cannot lock a schema of many thousand objects. The rest is then not tried.
    if (sqlStateOf(error) !== OUT_OF_LOCKS) throw error;
  } finally {
    await destination.rollback();
  }
  // What fails for the lack of something that blocks is left to the next trial.
  const blocking = new Set<Action | undefined>();
  // The plan has listed these already, so they come first.
  const mappings = plan.userMappings.map((action) => userMappingNote({ ...action, sql: sqlOf(action) }));
  const rejections = [...outcome.refused].flatMap(([action, refusal]) => {
    const { id, needs } = action.object;
    const isSequel = action.kind !== "remove" && [id, ...needs].some((one) => blocking.has(plan.creations.get(one)));
    const { blocks } = rejectionOf(action, refusal);
    if (blocks) blocking.add(action);
    return isSequel ? [] : rejectionOf(blocks ? { ...action, sql: sqlOf(action) } : action, refusal);
  });
  const pausedSeconds = timed.count > 0 ? (timed.ms / 1000 / timed.count) * paused.length : null;
  return { notCarried: [...mappings, ...rejections, ...outcome.withholdings(true)], pausedSeconds };
}

/** Whether it may decide if a row is taken, and locks nothing that replication or a reader uses. */
function bearsOnNewRows(action: Action, { creations }: SchemaPlan, live: ReadonlySet<unknown>): boolean {
  const { kind, object } = action;
  if (live.has(object.relation) || NOT_FOR_TRIALS.includes(object.type)) return false;
  if (object.type.endsWith("VIEW")) return creations.get(object.id) === action;
  return kind === "install" || kind === "remove";
}

/**
 * Runs `work` in a transaction that is rolled back, and that has the extensions, tables, types and routines which the
 * cutover will have installed before its pause. Gives null if one transaction cannot lock them all.
 */
export async function asIfInstalled<Result>(
  destination: Connection,
  plan: SchemaPlan,
  work: () => Promise<Result>,
): Promise<Result | null> {
  const live = new Set(plan.carried.filter(({ choice }) => choice === "replicated").map(({ relation }) => relation));
  await destination.execute("BEGIN");
  try {
    const outcome = new Outcome(destination, { ...plan, lacking: new Set(plan.lacking) });
    await outcome.tryAll(plan.early.filter((action) => bearsOnNewRows(action, plan, live)));
    return await work();
  } catch (error) {
    if (sqlStateOf(error) !== OUT_OF_LOCKS) throw error;
    return null;
  } finally {
    await destination.rollback();
  }
}
