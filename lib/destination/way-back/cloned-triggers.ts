/**
 * Before PostgreSQL 15 a partition's copy of its parent's trigger counts as a system trigger. Older minor versions therefore
 * let only a superuser disable it.
 */
import type { Connection } from "../../postgres/connection";
import { SQLSTATE, sqlStateOf } from "../../postgres/sqlstate";

/** Of the `pg_trigger` row named `t`. PostgreSQL 12 has no `tgparentid`. */
export const IS_CLONE_SQL =
  "EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refclassid) = (t.tableoid, t.oid, t.tableoid))";

const CLONES_SQL = `
  SELECT DISTINCT format('%I on %s', tgname, pg_partition_root(tgrelid)) AS name
  FROM unnest($1::text[]) wanted JOIN pg_trigger t ON tgrelid = to_regclass(wanted)
  WHERE tgisinternal AND tgconstrindid = 0 AND ${IS_CLONE_SQL} ORDER BY 1`;

// On tables of its own, since a try on the user's would stop their writers.
const PROBE_SQL = `
  BEGIN READ WRITE;
  CREATE TEMP TABLE parent (id int) PARTITION BY LIST (id);
  CREATE TEMP TABLE child PARTITION OF pg_temp.parent DEFAULT;
  CREATE TRIGGER probe AFTER UPDATE ON pg_temp.parent FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
  ALTER TABLE pg_temp.child DISABLE TRIGGER probe`;

/** The triggers of these tables, by their SQL names, that the role could not lift. */
export async function listUnliftableTriggers(old: Connection, sqlNames: readonly string[]): Promise<string[]> {
  const clones = await old.rows<{ name: string }>(CLONES_SQL, [sqlNames]);
  if (clones.length === 0) return [];
  try {
    await old.execute(PROBE_SQL);
    return [];
  } catch (error) {
    if (sqlStateOf(error) !== SQLSTATE.insufficientPrivilege) throw error;
    return clones.map(({ name }) => name);
  } finally {
    await old.rollback();
  }
}
