/** With all tables chosen, the schemas that are somebody else's, and the `exclude` that leaves them out. */
import { SERVICES } from "../../domain/hosted-services";
import type { PreflightCheck } from "../../domain/views/view";
import type { TableSummary } from "../../schema/read/types";
import type { Server } from "../sources/connections/request-connections";
import { listOf } from "../wording";
import { failed } from "./check";

export interface ForeignSchemas {
  /** Patterns. They hold only the hosted service's tables, and some that the role cannot publish. */
  ofProvider: string[];
  /** Patterns. The role can publish no table of them. */
  ofOthers: string[];
}

// What is in public is the user's, whoever owns it.
const SCHEMAS_SQL = `
  SELECT quote_ident(nspname) || '.*' AS pattern, array_agg(DISTINCT pg_get_userbyid(relowner)::text) AS owners,
    bool_or(pg_has_role(relowner, 'USAGE')) AS "ownsSome"
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = ANY ($1::oid[]) AND nspname <> 'public'
  GROUP BY nspname HAVING NOT bool_and(pg_has_role(relowner, 'USAGE')) ORDER BY nspname`;

export async function readForeignSchemas(
  { connection, service }: Server,
  tables: readonly TableSummary[],
): Promise<ForeignSchemas> {
  const oids = tables.filter(({ schema }) => schema !== "public").map(({ oid }) => oid);
  const found: ForeignSchemas = { ofProvider: [], ofOthers: [] };
  if (oids.length === 0) return found;
  const schemas = await connection.rows<{ pattern: string; owners: string[]; ownsSome: boolean }>(SCHEMAS_SQL, [oids]);
  for (const { pattern, owners, ownsSome } of schemas)
    if (service && owners.every((owner) => SERVICES[service].ownRoles.test(owner))) found.ofProvider.push(pattern);
    else if (!ownsSome) found.ofOthers.push(pattern);
  return found;
}

/** No grant is advised: a provider refuses it, or its own programs would lose their tables. */
export function reportProviderSchemas({ service, sqlRole }: Server, exclude: string[]): PreflightCheck[] {
  if (!service || exclude.length === 0) return [];
  const flags = exclude.map((pattern) => `--exclude '${pattern.replaceAll("'", "'\\''")}'`).join(" ");
  const finding = {
    message: `${SERVICES[service].title} keeps tables of its own in ${listOf(exclude)}, which the role ${sqlRole} cannot publish.`,
    fix: `Add those patterns to exclude (${flags}). Their rows are then not copied.`,
  };
  return [{ ...failed("provider_schemas", finding), exclude }];
}

/** For a provider that is not recognized, and for another team's schemas. */
export function offerExclusion(ownership: PreflightCheck, exclude: string[]): PreflightCheck {
  if (exclude.length === 0) return ownership;
  return {
    ...ownership,
    message: `${ownership.message} To go without ${listOf(exclude)}, add that to exclude.`,
    exclude,
  };
}
