/**
 * Applies tables' rules to their changes before those are applied or parked, so that nothing after this can leak.
 *
 * A table's rows are under the restriction of its baseline, and a copy under way has one of its own. Whenever the upstream
 * describes a table anew, or the rules change, that restriction is compared with the one that the table should have now.
 * Where they differ, or a row cannot be placed, the table's changes go no further, and it is refreshed.
 */
import type { Lsn } from "../../domain/lsn";
import { TableError } from "../../domain/problem";
import { gapOf, offsetOf } from "../../export/states";
import { ChangeList } from "../../pgoutput/change-list";
import type { Relation } from "../../pgoutput/messages";
import { RowRewriter } from "../../pgoutput/rewrite";
import type { Ruling } from "../../rules/read-rules";
import { hidesData, RULE_CHANGED, type Restriction } from "../../rules/restriction";
import type { Export } from "../ledger/export";
import { isRuled, readRulingsOf, rulesKeyOf, stillHolds } from "../ledger/rules";
import type { SourceScope } from "../ledger/scope";
import type { Batch } from "./batcher";
import type { Failures } from "./blame";
import { planRewrites } from "./column-rewrites";

/** What becomes of the changes from one commit on. */
interface Period {
  from: Lsn;
  restriction: Restriction | undefined;
  /** Otherwise a refresh is due anyway, and changes that cannot pass are dropped with no word. */
  isNeeded: boolean;
}

interface Review {
  /** What it was made against. */
  basis: readonly unknown[];
  ruling: Ruling | TableError | undefined;
  rewriters: Map<Restriction, WeakMap<Relation, RowRewriter | null>>;
  /** Lists that were filtered ahead of their turn. */
  filtered: WeakMap<ChangeList, ChangeList>;
}

/** The latest first. A change that is older than all of them is in a snapshot. */
function periodsOf({ record, capture }: Export, ruling: Review["ruling"]): Period[] {
  const periods: Period[] = capture ? [{ ...capture, isNeeded: true }] : [];
  const { baseline, state } = record;
  const wanted = ruling instanceof TableError ? null : ruling;
  if (baseline) periods.push({ from: offsetOf(state, 0n), restriction: baseline.restriction, isNeeded: !gapOf(state) });
  // Rows that are kept in place of a copy need every change since the table was added.
  else if (wanted && !hidesData(wanted.restriction))
    periods.push({ from: 0n, restriction: wanted.restriction, isNeeded: false });
  return periods;
}

export class RuleFilter {
  private readonly reviews = new WeakMap<Export, Review>();

  constructor(private readonly scope: SourceScope) {}

  /** Replaces the lists in `byTable` by what may arrive of them. Gives the tables that cannot go on as they are. */
  async apply({ describedOids }: Batch, byTable: Map<Export, ChangeList>): Promise<Failures> {
    for (const table of describedOids.flatMap((oid) => this.scope.ledger.exportOf(oid) ?? []))
      this.reviews.delete(table);
    const ruled = (): Export[] =>
      [...byTable.keys()].filter(
        (table) => (table.state.name === "streaming" || table.isParking) && isRuled(this.scope, table),
      );
    // A rule may change, or a copy begin, while the catalog is read. From the last look on nothing is awaited.
    for (let due = ruled(); (due = ruled().filter((table) => !this.reviewOf(table))).length > 0;)
      await this.review(due);

    const failures: Failures = new Map();
    for (const table of ruled()) {
      const passed = this.filter(table, byTable.get(table) ?? new ChangeList());
      if (passed instanceof TableError) failures.set(table, passed);
      else if (passed?.length) byTable.set(table, passed);
      else byTable.delete(table);
    }
    return failures;
  }

  /** What `apply` will give for a streaming table, if that is known without a look at the catalog. */
  anticipate(table: Export, changes: ChangeList): ChangeList | null {
    const passed = isRuled(this.scope, table) ? this.filter(table, changes) : changes;
    return passed instanceof TableError ? null : passed;
  }

  private basisOf({ record, progress }: Export): unknown[] {
    return [
      rulesKeyOf(this.scope.worker.assignment),
      record.baseline,
      gapOf(record.state),
      progress.capture,
      record.copy,
    ];
  }

  private reviewOf(table: Export): Review | undefined {
    const [review, basis] = [this.reviews.get(table), this.basisOf(table)];
    return review?.basis.every((part, at) => part === basis[at]) ? review : undefined;
  }

  private async review(tables: readonly Export[]): Promise<void> {
    const bases = new Map(tables.map((table) => [table, this.basisOf(table)]));
    const rulings = await this.scope.connections.catalog((upstream) => readRulingsOf(this.scope, upstream, tables));
    for (const [table, basis] of bases)
      this.reviews.set(table, { basis, ruling: rulings.get(table), rewriters: new Map(), filtered: new WeakMap() });
  }

  /** Null without a current review. */
  private filter(table: Export, changes: ChangeList): ChangeList | TableError | null {
    const review = this.reviewOf(table);
    if (!review) return null;
    const { ruling } = review;
    const all = periodsOf(table, ruling);
    const periods = all.filter(({ restriction }) => stillHolds(this.scope, table, restriction, ruling));
    if (all.some((period) => period.isNeeded && !periods.includes(period))) return new TableError(RULE_CHANGED);
    if (periods.length > 0 && periods.every(({ restriction, from }) => !restriction && from === 0n)) return changes;

    const known = review.filtered.get(changes);
    if (known) return known;
    const passed = new ChangeList();
    for (const change of changes) {
      const period = periods.find(({ from }) => from <= change.commitLsn);
      const restriction = period?.restriction;
      if (!period || (restriction?.keepsDeleted && (change.kind === "delete" || change.kind === "truncate"))) continue;
      if (!restriction?.columns || change.kind === "truncate") {
        passed.push(change);
        continue;
      }
      const rewriter = this.rewriterFor(review, restriction, change.relation);
      if (rewriter) passed.push(rewriter.rewrite(change));
      else if (period.isNeeded) return new TableError(RULE_CHANGED);
    }
    review.filtered.set(changes, passed);
    return passed;
  }

  private rewriterFor({ rewriters, ruling }: Review, restriction: Restriction, relation: Relation): RowRewriter | null {
    let byRelation = rewriters.get(restriction);
    if (!byRelation) rewriters.set(restriction, (byRelation = new WeakMap()));
    let rewriter = byRelation.get(relation);
    if (rewriter !== undefined) return rewriter;
    const known = { ...restriction, columns: restriction.columns ?? [] };
    // A table that has been dropped is taken to have ended as it was last known.
    const present = (ruling instanceof TableError ? null : ruling?.table) ?? known;
    const rewrites = planRewrites(relation, known, present, this.scope.worker.assignment.maskKey);
    byRelation.set(relation, (rewriter = rewrites && new RowRewriter(rewrites)));
    return rewriter;
  }
}
