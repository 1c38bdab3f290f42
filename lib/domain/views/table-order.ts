/** By code unit, so that the order is the same in every locale. */
export function byTableName(a: { table: string }, b: { table: string }): number {
  return Number(a.table > b.table) - Number(a.table < b.table);
}
