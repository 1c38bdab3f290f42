import type { SchemaObject } from "../domain/jobs/cutover";
import { ProblemError } from "../domain/problem";

const LIST_LINE = /^(\d+); (\d+) (\d+) /gm;
const HEADER = new RegExp(
  String.raw`\n--\n-- TOC entry (\d+) \(class (\d+) OID (\d+)\)\n(?:-- Dependencies:([ \d]*)\n)?` +
    String.raw`-- Name: ([^\n]*); Type: ([A-Z ]+); Schema: ([^\n]*); Owner: [^\n]*\n(?:-- [^\n]*\n)*--\n`,
  "g",
);
/** pg_restore prints these ahead of the next entry's header. */
const NEXT_ENTRY_SETTING = /\nSET default_table_access_method = [^\n]*;$/;
const OWNER = /\n(ALTER [A-Z ]+ (?:"[^"]*"|[^";])+ OWNER TO ((?:"[^"]*")+|[\w$]+);)$/;

const ABOUT_A_PROCEDURE = /^(?:ACL|COMMENT|SECURITY LABEL) PROCEDURE ((?:"[^"]*"|[^")])*\))/;
const ARGUMENT_WITHOUT_MODE = /"[^"]*"|(\(|, )(?!(?:IN|OUT|INOUT|VARIADIC) |\))/g;

/** From PostgreSQL 14 on a procedure's arguments are printed with IN. An older server's entries must read the same. */
function withArgumentModes(object: SchemaObject): SchemaObject {
  const [, signature] = ABOUT_A_PROCEDURE.exec(object.label) ?? [];
  if (signature === undefined) return object;
  const marked = signature.replace(ARGUMENT_WITHOUT_MODE, (text, start?: string) => (start ? `${start}IN ` : text));
  // A comment's own text may name the procedure too.
  const sql = object.sql[object.type === "ACL" ? "replaceAll" : "replace"](`.${signature}`, () => `.${marked}`);
  return { ...object, label: object.label.replace(signature, () => marked), sql };
}

/**
 * Cuts the output of `pg_restore --verbose` into its entries, in their order. A function's text may hold what looks like
 * a header, so one counts only if `pg_restore --list` has its three numbers, and no other header does.
 */
export function parseDumpScript(list: string, script: string): SchemaObject[] {
  const listed = new Set([...list.matchAll(LIST_LINE)].map((match) => match.slice(1, 4).join()));
  const headers = [...script.matchAll(HEADER)].filter((match) => listed.has(match.slice(1, 4).join()));
  if (headers.length !== listed.size)
    throw new ProblemError({
      code: "dump_failed",
      message: `The schema dump lists ${listed.size} objects, but its script has ${headers.length} headers for them.`,
      hint: 'Remove the lines that start with "-- TOC entry" from the text of functions and comments.',
    });
  const end = script.lastIndexOf("\n-- Completed on ");
  return headers.map((header, place) => {
    const [text, id, catalogOid, oid, needs = "", name = "", type = "", schema = ""] = header;
    const body = script
      .slice(header.index + text.length, headers[place + 1]?.index ?? end)
      .trimEnd()
      .replace(NEXT_ENTRY_SETTING, "")
      .trimEnd();
    const [ownerLine = "", ownerSql, role] = OWNER.exec(body) ?? [];
    return withArgumentModes({
      id: Number(id),
      type,
      label: schema === "-" ? `${type} ${name}` : `${type} ${name} in schema ${schema}`,
      catalogOid: Number(catalogOid),
      oid: Number(oid),
      sql: body.slice(0, body.length - ownerLine.length).trim(),
      needs: needs.split(" ").filter(Boolean).map(Number),
      owner: ownerSql && role ? { role, sql: ownerSql } : null,
    });
  });
}
