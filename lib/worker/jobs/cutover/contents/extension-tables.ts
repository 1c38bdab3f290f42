/** The tables and sequences in which extensions keep the user's data, such as PostGIS's coordinate systems. */
import { isDeepStrictEqual } from "node:util";
import type pg from "pg";
import { dropRefusingRuleSql } from "../../../../destination/refusing-rule";
import type { Mending, NotCarried } from "../../../../domain/jobs/cutover";
import { SQL_CHARS_MAX } from "../../../../domain/jobs/not-carried";
import type { Connection } from "../../../../postgres/connection";
import { quoteIdentifier, quoteLiteral } from "../../../../postgres/quote";
import { SQLSTATE } from "../../../../postgres/sqlstate";
import { tagOf } from "../../../../schema/dump/dump-text";
import { saveFirstSql } from "../../../../schema/dump/save-first";
import { listExtensionRelations, listRuleNames, type ExtensionRelation } from "../../../../upstream/cutover/contents";
import { adaptJobs, checkMaySwitchJobs, JOB_LOG, JOBS_TABLE } from "./cron-jobs";
import {
  changesSql,
  copyCommand,
  diffRows,
  digestRows,
  keyOf,
  readRows,
  type Row,
  type RowChanges,
} from "./extension-rows";
import { afterCreation, onUpstream, refusalOf, REMOVE_THE_CAUSE, type Sides, type Trial } from "./sides";

export interface ExtensionPass {
  activeJobs: string[];
  notCarried: NotCarried[];
}

interface Pending extends RowChanges {
  table: ExtensionRelation;
}

/** Null if an item would not show it whole, with what may come before it. */
function scriptOf(table: ExtensionRelation, changes: RowChanges): string | null {
  const sql = changesSql(table, changes);
  return sql.length <= SQL_CHARS_MAX / 2 ? sql : null;
}

function clearingSql({ sqlName, condition }: ExtensionRelation): string {
  return `DELETE FROM ONLY ${sqlName} ${condition};`;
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
    private readonly trial: Trial | null,
  ) {}

  async run(): Promise<ExtensionPass> {
    const { upstream, destination, marks } = this.sides;
    const relations = await listExtensionRelations(upstream);
    if (relations.length === 0) return this.result;
    const targets = new Map((await listExtensionRelations(destination)).map((one) => [one.sqlName, one]));
    for (const relation of relations) await this.consider(relation, targets.get(relation.sqlName));
    if (this.trial) await this.writePending();
    else if (this.pending.length > 0) {
      await marks.prepare();
      await destination.transaction(() => this.writePending());
    }
    return this.result;
  }

  private note({ sqlName }: ExtensionRelation, reason: string, mending: Mending): void {
    const message = `An extension keeps your data in ${sqlName}, which cannot be copied: ${reason}.`;
    this.result.notCarried.push({ code: "extension_data", message, ...mending });
  }

  /** For SQL that is run in the destination. */
  private refuse(relation: ExtensionRelation, reason: string, sql: string): void {
    this.note(relation, reason, { sql: this.withExtension(relation, sql) });
  }

  private withExtension({ extension }: ExtensionRelation, sql: string): string {
    return afterCreation(this.trial, (one) => one.type === "EXTENSION" && tagOf(one) === extension, sql);
  }

  private async consider(relation: ExtensionRelation, target: ExtensionRelation | undefined): Promise<void> {
    const { sqlName, isSequence, isReadable, hasPages } = relation;
    if (JOB_LOG.includes(sqlName)) {
      const message = `pg_cron's log of past runs, ${sqlName}, is not copied.`;
      if (!isSequence && hasPages)
        this.result.notCarried.push({ code: "extension_log", message, sql: null, blocks: false });
    } else if (!isReadable && hasPages)
      this.note(relation, "Tidemark's role may not read it all", { sql: onUpstream(relation.readingGrants) });
    else if (!isSequence) await this.considerTable(relation, target);
    else if (target) await this.advance(relation, target);
  }

  private async considerTable(table: ExtensionRelation, target: ExtensionRelation | undefined): Promise<void> {
    const { upstream, destination, marks } = this.sides;
    const { sqlName, columns, extension } = table;
    const rows = table.hasPages ? await readRows(upstream, table, columns) : [];
    const jobs = rows && sqlName === JOBS_TABLE ? await adaptJobs(this.sides, columns, rows) : null;
    if (jobs && target) this.result.activeJobs = jobs.activeIds;
    this.result.notCarried.push(...(jobs?.notCarried ?? []));
    const hasRows = rows?.length !== 0;
    if (!target || columns.some((column) => !target.columns.includes(column))) {
      const text = `Give the destination the upstream's version of ${extension}. The item rejected or extension_version has the SQL, once its server has that version.`;
      if (hasRows)
        this.note(table, "the destination lacks the extension, or this version of it", { sql: null, remedy: { text } });
      return;
    }
    if (jobs?.activeIds.length) this.result.notCarried.push(...(await checkMaySwitchJobs(destination, target.oid)));
    if (!target.isReadable && (target.hasPages || hasRows)) {
      this.refuse(table, "the destination's role may not read it all", target.readingGrants);
      if (target.hasPages) return;
    }
    const present = target.hasPages ? await readRows(destination, target, columns) : [];
    if (!rows || !present) {
      await this.considerLarge(table, target, present?.length !== 0);
      return;
    }
    const changes = diffRows(jobs?.rows ?? rows, present, jobs?.asCopied ?? ((row: Row) => row));
    const ours = await marks.among(sqlName, changes.surplus.map(keyOf));
    if (changes.surplus.some((row) => !ours.has(keyOf(row))))
      this.refuse(
        table,
        "the destination has other rows, which the SQL moves to the schema tidemark_saved",
        this.savingFirst(target, scriptOf(table, changes) ?? clearingSql(target)),
      );
    else if (changes.missing.length + changes.surplus.length > 0) this.pending.push({ table, ...changes });
  }

  /** The user copies it, and the servers tell whether that is done. */
  private async considerLarge(table: ExtensionRelation, target: ExtensionRelation, holdsRows: boolean): Promise<void> {
    const { upstream, destination } = this.sides;
    const { columns, hasPages } = table;
    const isCopied =
      hasPages &&
      holdsRows &&
      isDeepStrictEqual(await digestRows(upstream, table, columns), await digestRows(destination, target, columns));
    if (isCopied) return;
    const clearing = holdsRows ? this.savingFirst(target, clearingSql(target)) : "";
    const sql = this.withExtension(table, clearing).trim() || null;
    const text = `${sql ? "Run the SQL, and then copy" : "Copy"} the rows yourself, as roles that may. Tidemark then compares them.`;
    this.note(table, "it is too large", { sql, remedy: { text, command: copyCommand(table) } });
  }

  /** Whoever may write pg_cron's table may run a job as a superuser, so that is never granted. */
  private writingSql({ table, ...changes }: Pending): string {
    if (table.sqlName === JOBS_TABLE) return changesSql(table, changes);
    return (
      scriptOf(table, changes) ??
      `GRANT INSERT, DELETE ON ${table.sqlName} TO ${quoteIdentifier(this.sides.roles.own)};`
    );
  }

  private savingFirst({ sqlName, condition }: ExtensionRelation, removal: string): string {
    const query = `SELECT * FROM ONLY ${sqlName} ${condition}`.trim();
    return saveFirstSql(quoteIdentifier(this.sides.roles.own), [{ name: sqlName, query }], removal);
  }

  /** In a transaction. One table may refer to another, so those that are refused are tried again while any other succeeds. */
  private async writePending(): Promise<void> {
    const { upstream, destination, marks } = this.sides;
    const refusals = new Map<Pending, pg.DatabaseError>();
    for (let before = Infinity; this.pending.length < before;) {
      before = this.pending.length;
      refusals.clear();
      for (const changes of this.pending) {
        const refusal = await refusalOf(destination, async () => {
          // The extension's triggers may use names without a schema.
          await destination.execute(
            `SET LOCAL search_path TO DEFAULT; ${changesSql(changes.table, changes)} SET LOCAL search_path = pg_catalog`,
          );
          if (!this.trial) await marks.add(changes.table.sqlName, changes.missing.map(keyOf));
        });
        if (refusal) refusals.set(changes, refusal);
      }
      this.pending = [...refusals.keys()];
    }
    for (const [changes, refusal] of refusals) {
      const { table } = changes;
      const sql =
        refusal.code === SQLSTATE.insufficientPrivilege
          ? this.writingSql(changes)
          : await dropRefusingRuleSql(destination, refusal, await listRuleNames(upstream, table.oid, "all"));
      if (sql) this.refuse(table, refusal.message, sql);
      else this.note(table, refusal.message, { sql, remedy: REMOVE_THE_CAUSE });
    }
  }

  /** No rollback undoes a setval, so a trial goes by the privilege. */
  private async advance(sequence: ExtensionRelation, target: ExtensionRelation): Promise<void> {
    const { upstream, destination, roles } = this.sides;
    const { value, isCalled, steps } = await readPosition(upstream, sequence.sqlName);
    if (target.isReadable && (await readPosition(destination, sequence.sqlName)).steps >= steps) return;
    // A grant, since a position that was set by hand would be out of date at the next nextval.
    const setting = target.isUpdatable ? "" : `GRANT UPDATE ON ${sequence.sqlName} TO ${quoteIdentifier(roles.own)};`;
    const grants = [target.readingGrants, setting].filter(Boolean).join("\n");
    if (grants)
      this.refuse(sequence, `the destination's role may not ${target.isReadable ? "set" : "read"} it`, grants);
    else if (!this.trial)
      await destination.execute(`SELECT setval(${quoteLiteral(sequence.sqlName)}, ${value}, ${String(isCalled)})`);
  }
}

/** A trial is in a transaction that its caller rolls back. */
export function passExtensionTables(sides: Sides, trial: Trial | null): Promise<ExtensionPass> {
  return new Pass(sides, trial).run();
}

/** The OIDs of those that must not change once they have been copied. */
export async function listExtensionTables(upstream: Connection): Promise<number[]> {
  const relations = await listExtensionRelations(upstream);
  return relations.filter(({ isSequence, sqlName }) => !isSequence && !JOB_LOG.includes(sqlName)).map(({ oid }) => oid);
}
