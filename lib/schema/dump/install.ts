/** Runs a schema plan's actions in the destination. One that the server refuses is reported, and stops no other. */
import type { NotCarried } from "../../domain/jobs/cutover";
import type { Connection } from "../../postgres/connection";
import { quoteLiteral } from "../../postgres/quote";
import { sqlStateOf } from "../../postgres/sqlstate";
import { isRefusal } from "../ddl/ddl-observer";
import { underGrantPolicy } from "../ddl/default-grants";
import { reach, ROUTINES } from "./dump-text";
import { silenceEventTriggers } from "./event-triggers";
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

  get withholdings(): NotCarried[] {
    return [...this.withheld].map(([label, statements]) => ({
      code: "access_withheld",
      message: `${label} would show rows that the upstream's row security hides, since a policy or an owner is not carried. Mend that first.`,
      sql: statements.join("\n"),
    }));
  }
}

/** What evaluates the user's expressions gets the upstream's settings, until its transaction ends. */
function withSurroundings({ kind, sql }: Action, { surroundings }: SchemaPlan): string {
  if (kind !== "fill" && kind !== "validate") return sql;
  const settings = Object.entries(surroundings).map(
    ([name, value]) => `pg_catalog.set_config(${quoteLiteral(name)}, ${quoteLiteral(value)}, true)`,
  );
  return `SET LOCAL search_path TO DEFAULT; SELECT ${settings.join(", ")};\n${sql}`;
}

/** Each in a transaction of its own, so that no lock is held for long. They are durable once this returns. */
export async function install(
  destination: Connection,
  plan: SchemaPlan,
  actions: readonly Action[],
): Promise<NotCarried[]> {
  const outcome = new Outcome(destination, plan);
  const silenced = await silenceEventTriggers(destination, plan.carried);
  for (const action of actions) {
    const sql = withSurroundings(action, plan);
    const whole = action.kind === "fill" || action.kind === "validate" ? sql : underGrantPolicy(destination, sql);
    await outcome.run(
      action,
      `SET LOCAL synchronous_commit = off; ${action.object.type === "EVENT TRIGGER" ? whole : silenced(whole)}`,
    );
  }
  // A commit that waits for the disk takes the earlier ones with it.
  await destination.execute("UPDATE tidemark.format SET version = version");
  const rejections = [...outcome.refused].map(([action, refusal]) =>
    rejectionOf({ ...action, sql: withSurroundings(action, plan) }, refusal),
  );
  return [...rejections, ...outcome.withholdings];
}

/**
 * Gives a function that makes an action's SQL fit to be run by hand before anything is installed: with what it needs, and
 * with the owners that a superuser's session would not give. The answers are to be run in their order.
 */
function byHand({ creations, ownerships }: SchemaPlan): (action: Action) => string {
  const given = new Set<Action>();
  const needsOf = ({ object }: Action): Action[] => object.needs.flatMap((id) => creations.get(id) ?? []);
  return (action) => {
    const own = action.kind === "own" ? creations.get(action.object.id) : undefined;
    const needed = reach(action.kind === "remove" ? [] : [action, ...(own ? [own] : [])], needsOf);
    const steps = [...[...creations.values()].filter((one) => needed.has(one) && one !== action), action];
    const fresh = steps.filter((one) => !given.has(one));
    if (fresh.length === 0) return "-- The SQL of an earlier item does this.";
    for (const one of fresh) given.add(one);
    return fresh
      .flatMap((one) => [
        one.sql,
        ...(creations.get(one.object.id) === one ? [ownerships.get(one.object.id) ?? []].flat() : []),
      ])
      .join("\n");
  };
}

/** Finds out what would be refused, in a transaction that is rolled back. It fills no view and validates no constraint. */
export async function tryOut(destination: Connection, plan: SchemaPlan): Promise<NotCarried[]> {
  const outcome = new Outcome(destination, { ...plan, lacking: new Set(plan.lacking) });
  // The rollback would not take back the values that they draw from sequences.
  const silenced = await silenceEventTriggers(destination, plan.carried);
  await destination.execute("BEGIN");
  try {
    for (const action of [...plan.early, ...plan.paused].filter(({ kind }) => kind !== "validate")) {
      const sql = action.object.type === "EVENT TRIGGER" ? action.sql : silenced(action.sql);
      if (!(await outcome.run(action, `SAVEPOINT action; ${sql}\n; RELEASE action`)))
        await destination.execute("ROLLBACK TO action; RELEASE action");
    }
  } catch (error) {
    // One transaction cannot lock a schema of many thousand objects. The rest is then not tried.
    if (sqlStateOf(error) !== OUT_OF_LOCKS) throw error;
  } finally {
    await destination.rollback();
  }
  // What fails for the lack of something that blocks is left to the next trial.
  const blocking = new Set<Action | undefined>();
  const sqlOf = byHand(plan);
  // The plan has listed these already, so they come first.
  const mappings = plan.userMappings.map((action) => userMappingNote({ ...action, sql: sqlOf(action) }));
  const rejections = [...outcome.refused].flatMap(([action, refusal]) => {
    const { id, needs } = action.object;
    const isSequel = action.kind !== "remove" && [id, ...needs].some((one) => blocking.has(plan.creations.get(one)));
    const { blocks } = rejectionOf(action, refusal);
    if (blocks) blocking.add(action);
    return isSequel ? [] : rejectionOf(blocks ? { ...action, sql: sqlOf(action) } : action, refusal);
  });
  return [...mappings, ...rejections, ...outcome.withholdings];
}
