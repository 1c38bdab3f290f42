/**
 * The replica identities that tables had before a source gave them FULL.
 *
 * Each source keeps its list upstream, in the comment of one of its publications. There it follows a failover and is seen
 * under a copy's snapshot, and other sources, of any Tidemark, can tell that a FULL is not the user's. An entry counts only
 * while its table has FULL, so it is written before the table is altered and removed afterwards.
 */
import * as z from "zod";
import { parseJson } from "../../domain/json";
import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteLiteral } from "../../postgres/quote";
import type { IdentityFacts } from "./identity";

/** By table OID, what follows REPLICA IDENTITY. */
export type OwnIdentities = Map<number, string>;

const PREFACE = "Tidemark gave these tables REPLICA IDENTITY FULL, and will put back what they had. By OID: ";
const listSchema = z.record(z.string().regex(/^\d+$/), z.string());

/** The tables of a list that somebody has spoilt keep FULL, which fails no write. */
function parseList(json: string): OwnIdentities {
  return new Map(Object.entries(parseJson(listSchema, json) ?? {}).map(([oid, clause]) => [Number(oid), clause]));
}

/** Each source's list, by the name of its publication. */
export async function readOwnIdentities(connection: Connection): Promise<Map<string, OwnIdentities>> {
  const rows = await connection.rows<{ name: string; comment: string }>(
    `SELECT pubname AS name, description AS comment
     FROM pg_publication p JOIN pg_description ON (objoid, classoid) = (p.oid, p.tableoid) WHERE starts_with(description, $1)`,
    [PREFACE],
  );
  return new Map(rows.map(({ name, comment }) => [name, parseList(comment.slice(PREFACE.length))]));
}

export async function writeOwnIdentities(primary: Connection, publication: string, list: OwnIdentities): Promise<void> {
  const comment = list.size > 0 ? quoteLiteral(PREFACE + JSON.stringify(Object.fromEntries(list))) : "NULL";
  await primary.execute(`COMMENT ON PUBLICATION ${quoteIdentifier(publication)} IS ${comment}`);
}

/** An identity whose index has been dropped acts as NOTHING. */
export function identityClause({ setting, uniqueIndexes }: IdentityFacts): string {
  const index = uniqueIndexes.find(({ chosen }) => chosen);
  return { d: "DEFAULT", f: "FULL", n: "NOTHING", i: index ? `USING INDEX ${index.sqlName}` : "NOTHING" }[setting];
}

/** The table as it would be without a source's FULL; null if it has none. No text of the lists reaches the result. */
export function ownFactsOf(
  { oid, facts }: { oid: number; facts: IdentityFacts },
  lists: ReadonlyMap<string, OwnIdentities>,
): IdentityFacts | null {
  const clause = [...lists.values()].find((list) => list.has(oid))?.get(oid);
  if (facts.setting !== "f" || clause === undefined) return null;
  const uniqueIndexes = facts.uniqueIndexes.map((index) => ({
    ...index,
    chosen: index.notNull && clause === `USING INDEX ${index.sqlName}`,
  }));
  return { ...facts, uniqueIndexes, setting: clause === "DEFAULT" ? "d" : clause === "NOTHING" ? "n" : "i" };
}
