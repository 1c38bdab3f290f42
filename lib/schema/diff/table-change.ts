import { isDeepStrictEqual } from "node:util";
import { sameName } from "../../postgres/quote";
import { ancestorsOf } from "../read/ancestors";
import type {
  ColumnDefinition,
  IndexDefinition,
  TableBody,
  TableDefinition,
  TableRule,
} from "../read/definition-types";

type Rule = TableRule & { kind?: string };

export function named<Item extends { name: string }>(items: readonly Item[], name: string): Item | undefined {
  return items.find((item) => item.name === name);
}

/** What became of one upstream table between two definitions. */
export class TableChange {
  /** Otherwise it was created again, and only names say what is what. */
  private readonly isSameTable: boolean;

  constructor(
    readonly from: TableBody,
    readonly to: TableBody,
  ) {
    this.isSameTable = from.oid === to.oid;
  }

  earlierColumn(column: ColumnDefinition): ColumnDefinition | undefined {
    if (!this.isSameTable) return named(this.from.columns, column.name);
    return this.from.columns.find(({ attnum }) => attnum === column.attnum);
  }

  /** Whether an aspect of a column is new. One that had its name before counts, since the destination may reuse that. */
  differs(column: ColumnDefinition, ...aspects: (keyof ColumnDefinition)[]): boolean {
    const earlier = this.earlierColumn(column);
    return (
      !earlier ||
      [earlier, named(this.from.columns, column.name) ?? earlier].some((old) =>
        aspects.some((aspect) => !isDeepStrictEqual(old[aspect], column[aspect])),
      )
    );
  }

  hasNewExpression(column: ColumnDefinition): boolean {
    // Under one OID an expression only prints differently, because something in it was renamed.
    const isKept = this.isSameTable && !this.differs(column, "expressionOid");
    return this.differs(column, "generated") || (!isKept && this.differs(column, "expression"));
  }

  /** Such a column may have lost its default, its NOT NULL and its indexes on the way. */
  isRemade(column: ColumnDefinition): boolean {
    return this.differs(column, "type", "collation") || (column.generated !== "no" && this.hasNewExpression(column));
  }

  /** Of the checks or indexes in `earlier`, the one that still stands as `rule`, under whatever name. */
  earlierRule<Kind extends Rule>(earlier: readonly Kind[], rule: Kind): Kind | undefined {
    const isKeptAs = (old: Rule, one: Rule): boolean =>
      this.isSameTable && old.kind === one.kind && old.oid === one.oid;
    const kept = earlier.find((old) => isKeptAs(old, rule));
    if (kept) return kept;
    // It may have been built anew as it was.
    const old = named(earlier, rule.name);
    if (!old || old.kind !== rule.kind || old.clause !== rule.clause) return undefined;
    const livesOn = [...this.to.checks, ...this.to.indexes].some((one) => isKeptAs(old, one));
    const usesRenamedColumn = this.columnsOf(rule).some((column) => this.differs(column, "name"));
    return livesOn || usesRenamedColumn ? undefined : old;
  }

  /** Whether the destination may lack a rule for a reason other than that the user does not want it. */
  isDue<Kind extends Rule>(earlier: readonly Kind[], rule: Kind): boolean {
    return !this.earlierRule(earlier, rule) || this.columnsOf(rule).some((column) => this.isRemade(column));
  }

  /** A part goes and comes with its parent's index, even under the same name. `above` are the ancestors' changes. */
  isIndexDue(index: IndexDefinition, above: readonly TableChange[]): boolean {
    if (this.isDue(this.from.indexes, index)) return true;
    const parent = above.find(({ to }) => to.oid === this.to.partitionOf?.oid);
    const whole = parent?.to.indexes.find(({ name }) => name === index.parentIndex);
    return parent !== undefined && whole !== undefined && parent.isIndexDue(whole, above);
  }

  private columnsOf(rule: Rule): ColumnDefinition[] {
    return this.to.columns.filter(({ name }) => rule.columns.includes(name));
  }
}

/** The changes to the partitioned tables that are above a table in both definitions, nearest first. */
export function ancestorChanges(from: TableDefinition, to: TableDefinition): TableChange[] {
  const earlier = ancestorsOf(from);
  return ancestorsOf(to).flatMap((ancestor) => {
    const old =
      earlier.find(({ oid }) => from.oid === to.oid && oid === ancestor.oid) ??
      earlier.find((other) => sameName(other, ancestor));
    return old && !isDeepStrictEqual(old, ancestor) ? new TableChange(old, ancestor) : [];
  });
}
