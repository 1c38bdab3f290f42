/** Gives the destination the checks that replication has withheld. Each step may be run again. */
import { readExports } from "../../../../destination/progress/exports";
import type { NotCarried } from "../../../../domain/jobs/cutover";
import type { Connection } from "../../../../postgres/connection";
import { quoteIdentifier } from "../../../../postgres/quote";
import { enterSql, readSurroundings } from "../../../../postgres/surroundings";
import { isRefusal } from "../../../../schema/ddl/ddl-observer";
import { alterHolderSql, describeWithheld, readCheckState } from "../../../../schema/ddl/withheld-checks";
import { silenced } from "../../../../schema/dump/event-triggers";
import type { WithheldCheck } from "../../../../schema/read/definition-types";

/** A parent's come first, so that its children inherit them. */
export async function listWithheldChecks(destination: Connection, sourceId: string): Promise<WithheldCheck[]> {
  const checks = (await readExports(destination, sourceId)).flatMap(({ state, baseline }) =>
    state.name === "dropped" ? [] : (baseline?.destination.withheldChecks ?? []),
  );
  const distinct = new Map(checks.map((check) => [describeWithheld(check), check]));
  return [...distinct.values()].sort((a, b) => Number(a.inherited) - Number(b.inherited));
}

/** Gives the server's reason for a refusal. */
async function refusalOf(destination: Connection, sql: string): Promise<string | null> {
  try {
    await destination.execute(silenced(destination, sql));
    return null;
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return error.message;
  }
}

/** Once replication has ended. They are added NOT VALID, so no row is read. */
export async function addWithheldChecks(
  destination: Connection,
  checks: readonly WithheldCheck[],
): Promise<NotCarried[]> {
  const refused: NotCarried[] = [];
  for (const check of checks) {
    if ((await readCheckState(destination, check)) !== null) continue;
    const sql = `${check.create}${check.validated ? " NOT VALID" : ""};`;
    const reason = await refusalOf(destination, sql);
    if (reason !== null)
      refused.push({
        code: "rejected",
        message: `The destination could not create ${describeWithheld(check)}: ${reason}.`,
        sql,
      });
  }
  return refused;
}

/** Rows that passed a check when they were written need not pass it now. It then stays NOT VALID, and binds new rows only. */
export async function validateWithheldChecks(
  destination: Connection,
  checks: readonly WithheldCheck[],
): Promise<NotCarried[]> {
  const invalid: NotCarried[] = [];
  for (const check of checks) {
    if (!check.validated || (await readCheckState(destination, check))?.validated !== false) continue;
    const sql = `${alterHolderSql(check)} VALIDATE CONSTRAINT ${quoteIdentifier(check.name)};`;
    const reason = await refusalOf(destination, `${enterSql(await readSurroundings(destination))}; ${sql}`);
    if (reason !== null)
      invalid.push({
        code: "not_validated",
        message: `The destination could not validate ${describeWithheld(check)}: ${reason}.`,
        sql,
      });
  }
  return invalid;
}
