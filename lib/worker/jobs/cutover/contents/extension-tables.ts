/** The tables and sequences in which extensions keep the user's data, such as PostGIS's coordinate systems. */
import type { NotCarried } from "../../../../domain/jobs/cutover";
import type { Connection } from "../../../../postgres/connection";
import { quoteLiteral } from "../../../../postgres/quote";
import { listExtensionRelations, type ExtensionRelation } from "../../../../upstream/cutover/contents";
import { adaptJobs, JOB_LOG, JOBS_TABLE, switchJobsOn } from "./cron-jobs";
import { changesSql, diffRows, keyOf, readRows, type Row, type RowChanges } from "./extension-rows";
import { inTransaction, onUpstream, refusalOf, type Sides } from "./sides";

export interface ExtensionPass {
  activeJobs: string[];
  notCarried: NotCarried[];
}

interface Pending extends RowChanges {
  table: ExtensionRelation;
}

function lost({ sqlName }: ExtensionRelation, reason: string, sql: string | null): NotCarried {
  return {
    code: "extension_data",
    message: `An extension keeps your data in ${sqlName}, which cannot be copied: ${reason}.`,
    sql,
  };
}

/** `steps` grows as the sequence moves on, whichever way it counts. */
async function readPosition(
  connection: Connection,
  name: string,
): Promise<{ value: string; isCalled: boolean; steps: bigint }> {
  const { steps, ...position } = await connection.row<{ value: string; isCalled: boolean; steps: string }>(
    `SELECT last_value AS value, is_called AS "isCalled", (last_value::numeric + is_called::int * seqincrement) * sign(seqincrement::numeric) AS steps
     FROM ${name}, pg_sequence WHERE seqrelid = $1::regclass`,
    [name],
  );
  return { ...position, steps: BigInt(steps) };
}

class Pass {
  private readonly result: ExtensionPass = { activeJobs: [], notCarried: [] };
  private pending: Pending[] = [];

  constructor(
    private readonly sides: Sides,
    private readonly writes: boolean,
  ) {}

  async run(): Promise<ExtensionPass> {
    const { upstream, destination, marks } = this.sides;
    const relations = await listExtensionRelations(upstream);
    if (relations.length === 0) return this.result;
    const targets = new Map((await listExtensionRelations(destination)).map((one) => [one.sqlName, one]));
    for (const relation of relations) await this.consider(relation, targets.get(relation.sqlName));
    if (this.writes && this.pending.length > 0) await marks.prepare();
    await inTransaction(destination, this.writes, async () => {
      await this.writePending();
      await destination.execute("SAVEPOINT trial");
      if (targets.has(JOBS_TABLE))
        this.result.notCarried.push(...(await switchJobsOn(destination, this.result.activeJobs)));
      await destination.execute("ROLLBACK TO trial");
    });
    return this.result;
  }

  private refuse(relation: ExtensionRelation, reason: string, sql: string | null): void {
    this.result.notCarried.push(lost(relation, reason, sql));
  }

  private async consider(relation: ExtensionRelation, target: ExtensionRelation | undefined): Promise<void> {
    const { sqlName, isSequence, isReadable, hasPages } = relation;
    if (JOB_LOG.includes(sqlName)) {
      const message = `pg_cron's log of past runs, ${sqlName}, is not copied.`;
      if (!isSequence && hasPages)
        this.result.notCarried.push({ code: "extension_log", message, sql: null, blocks: false });
    } else if (!isReadable && hasPages)
      this.refuse(relation, "Tidemark's role may not read it all", onUpstream(relation.readingGrants));
    else if (!isSequence) await this.considerTable(relation, target);
    else if (target) await this.advance(relation, target);
  }

  private async considerTable(table: ExtensionRelation, target: ExtensionRelation | undefined): Promise<void> {
    const { upstream, destination, marks } = this.sides;
    const { sqlName, columns } = table;
    const tooLarge = (): void => {
      this.refuse(table, "it is too large. Copy it with pg_dump --data-only, and accept this", null);
    };
    const rows = table.hasPages ? await readRows(upstream, table, columns) : [];
    if (!rows) {
      tooLarge();
      return;
    }
    const jobs = sqlName === JOBS_TABLE ? await adaptJobs(this.sides, columns, rows) : null;
    if (jobs) this.result.activeJobs = jobs.activeIds;
    if (!target || columns.some((column) => !target.columns.includes(column))) {
      // Until the schema is prepared, the extension may be yet to come.
      if (rows.length > 0 && (target || this.writes))
        this.refuse(table, "the destination lacks the extension, or this version of it", null);
      return;
    }
    if (!target.isReadable && (target.hasPages || rows.length > 0)) {
      this.refuse(table, "the destination's role may not read it all", target.readingGrants);
      return;
    }
    const present = target.hasPages ? await readRows(destination, target, columns) : [];
    if (!present) {
      tooLarge();
      return;
    }
    const changes = diffRows(jobs?.rows ?? rows, present, jobs?.asCopied ?? ((row: Row) => row));
    const ours = await marks.among(sqlName, changes.surplus.map(keyOf));
    if (changes.surplus.some((row) => !ours.has(keyOf(row))))
      this.refuse(table, "the destination has other rows, which the SQL deletes", changesSql(table, changes));
    else if (changes.missing.length + changes.surplus.length > 0) this.pending.push({ table, ...changes });
  }

  /** One table may refer to another, so those that are refused are tried again while any other succeeds. */
  private async writePending(): Promise<void> {
    const { destination, marks } = this.sides;
    const reasons = new Map<Pending, string>();
    for (let before = Infinity; this.pending.length < before;) {
      before = this.pending.length;
      reasons.clear();
      for (const changes of this.pending) {
        const reason = await refusalOf(destination, async () => {
          // The extension's triggers may use names without a schema.
          await destination.execute(
            `SET LOCAL search_path TO DEFAULT; ${changesSql(changes.table, changes)} SET LOCAL search_path = pg_catalog`,
          );
          if (this.writes) await marks.add(changes.table.sqlName, changes.missing.map(keyOf));
        });
        if (reason !== null) reasons.set(changes, reason);
      }
      this.pending = [...reasons.keys()];
    }
    for (const [changes, reason] of reasons) this.refuse(changes.table, reason, changesSql(changes.table, changes));
  }

  /** No rollback undoes a setval, so a trial goes by the privilege. */
  private async advance(sequence: ExtensionRelation, target: ExtensionRelation): Promise<void> {
    const { upstream, destination } = this.sides;
    if (!target.isReadable) {
      this.refuse(sequence, "the destination's role may not read it", target.readingGrants);
      return;
    }
    const { value, isCalled, steps } = await readPosition(upstream, sequence.sqlName);
    if ((await readPosition(destination, sequence.sqlName)).steps >= steps) return;
    const sql = `SELECT setval(${quoteLiteral(sequence.sqlName)}, ${value}, ${String(isCalled)});`;
    if (!target.isUpdatable) this.refuse(sequence, "the destination's role may not set it", sql);
    else if (this.writes) await destination.execute(sql);
  }
}

export function passExtensionTables(sides: Sides, writes: boolean): Promise<ExtensionPass> {
  return new Pass(sides, writes).run();
}

/** The OIDs of those that must not change once they have been copied. */
export async function listExtensionTables(upstream: Connection): Promise<number[]> {
  const relations = await listExtensionRelations(upstream);
  return relations.filter(({ isSequence, sqlName }) => !isSequence && !JOB_LOG.includes(sqlName)).map(({ oid }) => oid);
}
