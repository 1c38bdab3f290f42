/**
 * What a task may do to tables' definitions. Under `schema_changes: "hold"`, a task that no user asked for commits no
 * statement that an approved plan lacks: it is rolled back, and the table is shown for approval again.
 */
import { TransientError } from "../../../domain/problem";
import { planKeyOf, sentencesOf, type SchemaChange } from "../../../export/plan";
import { planOf, type Plan } from "../../../export/states";
import { isDueForRefresh } from "../../../export/status";
import type { Connection } from "../../../postgres/connection";
import { observingDdl } from "../../../schema/ddl/ddl-observer";
import type { Export } from "../../ledger/export";
import type { TableEvent } from "../../ledger/ledger";
import { recordEvents } from "../../ledger/scope";
import type { TaskContext } from "../context";
import { statementsOf, isAltered, type Statements } from "./alter-tables";
import { relativesOf } from "./relatives";

export class Permit {
  /** What ran before the tables' own transaction. */
  private readonly prepared: Statements = [];
  /** The tables whose plan did not hold. Each has the plan that was found in its place, or null if none was. */
  private readonly changed = new Map<Export, Plan | null>();
  private readonly approved: ReadonlySet<string>;

  constructor(
    private readonly context: TaskContext,
    /** Of the tables that need approval. Null where nothing is approved. */
    private readonly plans: ReadonlyMap<Export, Plan | null>,
  ) {
    // Relatives share their statements, and one that keeps its rows waits for the user.
    const waiting =
      plans.size > 0 ? context.ledger.exports.map(({ state }) => state.name === "needs_refresh" && state.plan) : [];
    this.approved = new Set([...plans.values(), ...waiting].flatMap((plan) => (plan ? plan.ddl : [])));
  }

  /** Whether anything is asked of this table. */
  binds(table: Export): boolean {
    return this.plans.has(table) && this.context.definition.schema_changes === "hold";
  }

  /** Throws unless the change is the one that was approved, or is none. */
  checkChange(table: Export, change: SchemaChange): void {
    if (!this.binds(table)) return;
    const plan = this.plans.get(table);
    if (plan ? plan.key === planKeyOf(change) : sentencesOf(change).length === 0) return;
    this.changed.set(table, null);
    throw planChanged();
  }

  /** Runs steps that commit by themselves, and stops one before it commits what is not approved. */
  prepare(
    table: Export,
    change: Pick<SchemaChange, "from" | "to">,
    loader: Connection,
    work: () => Promise<void>,
  ): Promise<void> {
    if (!isAltered(change)) return work();
    const ran = (statements: readonly string[]): void => {
      this.prepared.push(...statements.map((sql) => ({ table, sql })));
      if (statements.every((sql) => this.allows(table, sql))) return;
      this.refuse(table, [...new Set([...statementsOf(this.prepared, table), ...(this.plans.get(table)?.ddl ?? [])])]);
      throw planChanged();
    };
    return observingDdl(loader, { rehearsal: null, ran }, work);
  }

  /** Before the tables' own transaction commits. Gives all that has run. */
  checkStatements(ddl: Statements): Statements {
    if (ddl.every(({ table, sql }) => this.allows(table, sql))) return [...this.prepared, ...ddl];
    const refused = ddl.filter(({ table, sql }) => !this.allows(table, sql)).map(({ table }) => table);
    for (const table of new Set([...refused, ...relativesOf(refused, [...this.plans.keys()])]))
      this.refuse(table, statementsOf(ddl, table));
    throw planChanged();
  }

  /** Once the task has failed. Tables that change together are shown together. */
  async recordChanges(): Promise<void> {
    if (this.changed.size === 0) return;
    const relatives = relativesOf([...this.changed.keys()], this.context.ledger.exports);
    const isAsItWas = [...this.changed.values()].every((plan) => plan !== null);
    await recordEvents(this.context, [
      ...[...this.changed].map(([table, plan]): TableEvent => [table, { type: "plan_changed", plan }]),
      ...relatives
        .filter(({ record }) => isDueForRefresh(record))
        .map((table): TableEvent => [table, { type: "plan_changed", plan: isAsItWas ? planOf(table.state) : null }]),
    ]);
  }

  private allows(table: Export, sql: string): boolean {
    return !this.binds(table) || this.approved.has(sql);
  }

  private refuse(table: Export, ddl: string[]): void {
    const plan = this.plans.get(table);
    this.changed.set(table, plan ? { ...plan, ddl } : null);
  }
}

function planChanged(): TransientError {
  return new TransientError({
    code: "plan_changed",
    message: "The table's definition would change in a way that has not been approved.",
    hint: "The change is shown for approval.",
  });
}
