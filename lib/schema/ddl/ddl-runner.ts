import pg from "pg";
import { TableError, TransientError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { SQLSTATE } from "../../postgres/sqlstate";
import { enterSql, leaveSql, surroundingsOf } from "../../postgres/surroundings";
import type { TableDefinition } from "../read/definition-types";
import { underGrantPolicy } from "./default-grants";

/** SQLSTATEs that are about the statement or the rows. Others, such as a lock's timeout, pass through as they are. */
const REFUSED = /^(0A|22|23|2B|2F|38|39|3F|42|54|P0|55000|58P01)/;

/** The server prints these forms without the schema of the operator that they use. */
const HIDES_AN_OPERATOR = /IS DISTINCT FROM|NULLIF\(|CASE /;

export function isRefusal(error: unknown): error is pg.DatabaseError {
  return error instanceof pg.DatabaseError && REFUSED.test(error.code ?? "");
}

/** In a transaction: tells whether the statements were accepted, and otherwise undoes them. */
export async function attempt(destination: Connection, sql: string): Promise<boolean> {
  try {
    await destination.execute(`SAVEPOINT attempt; ${sql}; RELEASE attempt`);
    return true;
  } catch (error) {
    if (!isRefusal(error)) throw error;
    await destination.execute("ROLLBACK TO attempt; RELEASE attempt");
    return false;
  }
}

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
    private readonly definition: TableDefinition,
    private readonly task: Task,
  ) {}

  /** In one round trip, and outside a transaction as one. */
  async run(statements: readonly string[]): Promise<void> {
    await this.runFirstAccepted([statements]);
  }

  /** Tries each list in turn. With more than one, it must be called in a transaction. */
  async runFirstAccepted(alternatives: readonly (readonly string[])[]): Promise<void> {
    for (const statements of alternatives.slice(0, -1)) if (await this.attempt(statements)) return;
    const last = alternatives.at(-1) ?? [];
    if (last.length === 0) return;
    await this.destination.execute(this.script(last)).catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
      // Another transaction took a name at the same moment, such as that of the array type of a table with a long name.
      if (error.code === SQLSTATE.uniqueViolation && error.schema === "pg_catalog")
        throw new TransientError({ code: "conflict", message: error.message, hint: "Tidemark tries again by itself." });
      // The detail names the objects in the way, but for a refused value or row it quotes the user's data.
      const detail = /^2[23]/.test(error.code ?? "") ? undefined : error.detail;
      throw this.problem([error.message, detail].filter(Boolean).join(": "), error);
    });
  }

  attempt(statements: readonly string[]): Promise<boolean> {
    return attempt(this.destination, this.script(statements));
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
