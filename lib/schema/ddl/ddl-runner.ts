import { TableError, TransientError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { refusesRows, SQLSTATE } from "../../postgres/sqlstate";
import { enterSql, leaveSql, surroundingsOf } from "../../postgres/surroundings";
import type { DestinationDefinition } from "../read/definition-types";
import { OBSTRUCTED, isRefusal, observerOf, refusalOf, runDdl } from "./ddl-observer";
import { underGrantPolicy } from "./default-grants";

/** The server prints these forms without the schema of the operator that they use. */
const HIDES_AN_OPERATOR = /IS DISTINCT FROM|NULLIF\(|CASE /;

export interface Task {
  code: "cannot_create" | "cannot_reshape";
  /** Completes "The destination could not ...". */
  action: string;
  hint: string;
}

/** Runs one table's DDL in the destination, and turns a refusal into a `TableError`. */
export class DdlRunner {
  constructor(
    readonly destination: Connection,
    private readonly definition: DestinationDefinition,
    private readonly task: Task,
  ) {}

  /** In one round trip, and outside a transaction as one. */
  async run(statements: readonly string[]): Promise<void> {
    await this.runFirstAccepted([statements]);
  }

  /** Tries each list in turn. With more than one, it must be called in a transaction. */
  async runFirstAccepted(alternatives: readonly (readonly string[])[]): Promise<void> {
    for (const statements of alternatives.slice(0, -1)) if (await this.attempt(statements, true)) return;
    const last = alternatives.at(-1) ?? [];
    await runDdl(this.destination, last, (some) => this.script(some)).catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
      // Another transaction took a name at the same moment, such as that of the array type of a table with a long name.
      if (error.code === SQLSTATE.uniqueViolation && error.schema === "pg_catalog")
        throw new TransientError({ code: "conflict", message: error.message, hint: "Tidemark tries again by itself." });
      // The detail names the objects in the way, but for a refused value or row it quotes the user's data.
      const detail = refusesRows(error) ? undefined : error.detail;
      throw this.problem([error.message, detail].filter(Boolean).join(": "), error);
    });
  }

  /** In a transaction: tells whether they were accepted. For a rehearsal, those that `mustRun` are also if only obstructed. */
  async attempt(statements: readonly string[], mustRun = false): Promise<boolean> {
    const observer = observerOf(this.destination);
    const refusal = await refusalOf(this.destination, this.script(statements));
    if (refusal) {
      if (!mustRun || !observer?.rehearsal || !OBSTRUCTED.test(refusal.code ?? "")) return false;
      observer.rehearsal.isObstructed = true;
    }
    observer?.ran(statements);
    return true;
  }

  problem(reason: string, cause?: unknown): TableError {
    const { code, action, hint } = this.task;
    const message = `The destination could not ${action}: ${reason.replace(/\.$/, "")}.`;
    return new TableError({ code, message, hint }, { cause });
  }

  /** Only a table that has functions of users or extensions needs the upstream's path. */
  private script(statements: readonly string[]): string {
    const { prerequisites } = this.definition;
    const { timeZone, schemas } = surroundingsOf(this.destination);
    const ofOperators = statements.some((one) => HIDES_AN_OPERATOR.test(one))
      ? prerequisites.filter(({ kind }) => kind === "extension" || kind === "operator").map(({ schema }) => schema)
      : [];
    const ofFunctions = prerequisites.some(({ kind }) => kind === "extension" || kind === "function") ? schemas : [];
    const enter = enterSql({ timeZone, schemas: [...ofOperators, ...ofFunctions] });
    return underGrantPolicy(this.destination, [enter, ...statements, leaveSql()].join(";\n"));
  }
}
