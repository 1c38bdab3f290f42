/** Brings rows that the upstream no longer has under a table's new rule, since no refresh can copy them again. */
import { TableError } from "../domain/problem";
import { identifierOf, tokensOf } from "../domain/sql-text";
import type { Connection } from "../postgres/connection";
import { ownRowsOf } from "../postgres/own-rows";
import { quoteIdentifier } from "../postgres/quote";
import { hasherFor } from "../rules/mask";
import { givesSameValues, isHash, isMask, treatmentAt, type Mask, type Restriction } from "../rules/restriction";
import type { TableShape, TargetTable } from "../schema/read/types";

const HASHED_AT_ONCE_MAX = 5000;

export interface Remasking {
  live: TargetTable;
  /** The table's new shape, whose names the live table has by now. */
  shape: TableShape;
  from: Restriction | undefined;
  to: Restriction | undefined;
  /** The new one, as the upstream prints it. */
  rowFilter: string | null;
  maskKey: string;
}

function impossible(message: string): TableError {
  return new TableError({
    code: "invalid_rule",
    message,
    hint: 'Change the rule back. Or give up the kept rows: take "deletes" off the rule, and ask for a refresh of the table.',
  });
}

/** The values go through the worker, since the key must never reach the destination. */
async function hashColumn(
  loader: Connection,
  { live, maskKey }: Remasking,
  name: string,
  mask: Extract<Mask, { form: string }>,
): Promise<void> {
  const [table, column, hasher] = [ownRowsOf(live), quoteIdentifier(name), hasherFor(mask, maskKey)];
  const type = live.columns.find((one) => one.name === name)?.baseType ?? "text";
  await loader.execute(
    `DECLARE unmasked CURSOR FOR SELECT tableoid AS heap, ctid::text AS place, ${column}::text AS value FROM ${table} WHERE ${column} IS NOT NULL`,
  );
  for (;;) {
    const rows = await loader.rows<{ heap: number; place: string; value: string }>(
      `FETCH ${HASHED_AT_ONCE_MAX} FROM unmasked`,
    );
    if (rows.length === 0) break;
    const masks = rows.map(({ value }) => Buffer.from(value)).map((bytes) => hasher(bytes, 0, bytes.length));
    await loader.execute(
      `UPDATE ${table} l SET ${column} = m.mask::${type} FROM unnest($1::oid[], $2::tid[], $3::text[]) m (heap, place, mask)
       WHERE l.ctid = ANY ($2::tid[]) AND l.ctid = m.place AND l.tableoid = m.heap`,
      [rows.map(({ heap }) => heap), rows.map(({ place }) => place), masks],
    );
  }
  await loader.execute("CLOSE unmasked");
}

async function deleteFilteredOut(loader: Connection, { live, shape, from, to, rowFilter }: Remasking): Promise<void> {
  if (rowFilter === null || from?.filterId === to?.filterId) return;
  const words = new Set(tokensOf(rowFilter).map(identifierOf));
  const unknown = shape.columns.find(
    ({ attnum, name }) =>
      words.has(name) && (treatmentAt(from, attnum).kind !== "copy" || treatmentAt(to, attnum).kind === "omit"),
  );
  if (unknown)
    throw impossible(
      `The new filter cannot judge the rows that the table keeps, which lack the values of ${quoteIdentifier(unknown.name)}.`,
    );
  await loader.execute(`DELETE FROM ${ownRowsOf(live)} WHERE (${rowFilter}) IS NOT TRUE`);
}

/** In a merge's transaction, before the two tables are compared. */
export async function remaskRows(loader: Connection, remasking: Remasking): Promise<void> {
  const { live, shape, from, to } = remasking;
  await deleteFilteredOut(loader, remasking);
  for (const { attnum, name } of shape.columns) {
    const [old, next] = [treatmentAt(from, attnum), treatmentAt(to, attnum)];
    if (givesSameValues(old, next)) continue;
    if (isHash(old) && shape.keyColumns.includes(name))
      throw impossible(
        `The table keeps rows under the former mask of its key ${quoteIdentifier(name)}, and would get each row a second time.`,
      );
    if (isHash(next) && old.kind === "copy") await hashColumn(loader, remasking, name, next);
    else if (isMask(next) && !isHash(next))
      await loader.execute(`UPDATE ${ownRowsOf(live)} SET ${quoteIdentifier(name)} = $1`, [
        next.kind === "value" ? next.text : null,
      ]);
  }
}
