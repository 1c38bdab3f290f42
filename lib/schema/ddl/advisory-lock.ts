import type { Connection } from "../../postgres/connection";

/** The first half of each key, "TMRK" in ASCII, keeps these apart from an application's locks. */
const KEYS = { prerequisites: "1414353483, 1", hierarchy: "1414353483, 2" };

/** The holder may be checking the rows of a large partition. Nobody but Tidemark waits behind these locks. */
const WAIT_MAX = "10min";

function patiently(lock: string): string {
  return `DO $$ DECLARE usual text := current_setting('lock_timeout'); BEGIN
    SET LOCAL lock_timeout = '${WAIT_MAX}'; PERFORM ${lock}; PERFORM set_config('lock_timeout', usual, true); END $$`;
}

/** Until the transaction ends, no other links tables. One lock for all hierarchies cannot be taken in the wrong order. */
export async function lockHierarchies(destination: Connection): Promise<void> {
  await destination.execute(patiently(`pg_advisory_xact_lock(${KEYS.hierarchy})`));
}

/** For a transaction that creates what a table's copy may be creating too. */
export const LOCK_PREREQUISITES_SQL = patiently(`pg_advisory_xact_lock(${KEYS.prerequisites})`);

export async function withPrerequisitesLocked(destination: Connection, work: () => Promise<void>): Promise<void> {
  await destination.execute(patiently(`pg_advisory_lock(${KEYS.prerequisites})`));
  try {
    await work();
  } finally {
    await destination.execute(`SELECT pg_advisory_unlock(${KEYS.prerequisites})`).catch(destination.cut);
  }
}
