import { supports } from "../../postgres/features";

const RANGE = /^CREATE TYPE (?:"[^"]*"|[^"\s])+ AS RANGE \(/;
/** As Tidemark or pg_dump writes it. */
const MULTIRANGE_OPTION = /"[^"]*"|(,\s+multirange_type_name = (?:"[^"]*"|[^"\s,)])+)/g;

/** A statement that makes an object, without what a newer server prints unasked and an older one would refuse. */
export function inDialectOf(major: number, sql: string): string {
  if (supports(major, "multiranges") || !RANGE.test(sql)) return sql;
  return sql.replace(MULTIRANGE_OPTION, (text, option?: string) => (option ? "" : text));
}
