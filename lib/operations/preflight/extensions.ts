import type { PreflightCheck } from "../../domain/views/view";
import { catalogColumnSql } from "../../postgres/features";
import { quoteIdentifier } from "../../postgres/quote";
import type { TableSummary } from "../../schema/read/types";
import type { Server } from "../sources/connections/request-connections";
import { listOf } from "../wording";
import { check } from "./check";
import { USED_OBJECTS_SQL } from "./used-objects";

const USED_SQL = `${USED_OBJECTS_SQL}
  SELECT extname AS name, nspname AS schema
  FROM used JOIN pg_extension e ON (class, id) = (e.tableoid, e.oid) JOIN pg_namespace n ON n.oid = extnamespace
  ORDER BY 1`;

const obstaclesSql = (major: number): string => `
  SELECT wanted.name, v.name IS NOT NULL AS available
  FROM unnest($1::name[]) wanted (name)
  LEFT JOIN (pg_available_extensions e JOIN pg_available_extension_versions v
             ON (v.name, v.version) = (e.name, e.default_version)) ON e.name = wanted.name
  WHERE wanted.name NOT IN (SELECT extname FROM pg_extension)
    AND NOT coalesce(${catalogColumnSql(major, "trusted")} OR NOT v.superuser OR v.superuser = current_setting('is_superuser')::bool, false)`;

/** For the tables that Tidemark is to create. */
export async function checkExtensions(
  upstream: Server,
  destination: Server,
  tables: readonly TableSummary[],
): Promise<PreflightCheck> {
  const used = await upstream.connection.rows<{ name: string; schema: string }>(USED_SQL, [
    tables.map(({ oid }) => oid),
  ]);
  const obstacles =
    used.length === 0
      ? []
      : await destination.connection.rows<{ name: string; available: boolean }>(
          obstaclesSql(destination.connection.major),
          [used.map(({ name }) => name)],
        );
  const absent = obstacles.filter(({ available }) => !available).map(({ name }) => name);
  const forbidden = used.filter((extension) => obstacles.some(({ name }) => name === extension.name));
  return check(
    "extensions",
    "The destination has, or can create, every extension that the tables use.",
    absent.length > 0
      ? {
          message: `The tables use extensions that are not installed on the destination's server: ${listOf(absent)}.`,
          fix: "Install their packages there, or leave out the tables that use them.",
        }
      : forbidden.length > 0 && {
          message: `The tables use extensions that the role ${destination.sqlRole} may not create in the destination: ${listOf(forbidden.map(({ name }) => name))}.`,
          fix: {
            on: "destination",
            sql: forbidden.flatMap(({ name, schema }) => [
              ...(schema === "public" || schema === "pg_catalog"
                ? []
                : [`CREATE SCHEMA IF NOT EXISTS ${quoteIdentifier(schema)} AUTHORIZATION ${destination.sqlRole};`]),
              `CREATE EXTENSION IF NOT EXISTS ${quoteIdentifier(name)} SCHEMA ${quoteIdentifier(schema)} CASCADE;`,
            ]),
          },
        },
  );
}
