import type { Side } from "./rig";

/** One statement, and so one snapshot. pgbench keeps these four sums equal in every transaction. */
const SUMS = `SELECT (SELECT sum(abalance) FROM pgbench_accounts) AS accounts, (SELECT sum(tbalance) FROM pgbench_tellers) AS tellers,
  (SELECT sum(bbalance) FROM pgbench_branches) AS branches, (SELECT coalesce(sum(delta), 0) FROM pgbench_history) AS history`;

/** Reads pgbench's balances again and again. `stop` gives the different totals that it saw, and the readings out of step. */
export async function watchBalances(side: Side) {
  const reader = await side.session();
  const totals = new Set<string>();
  const outOfStep: unknown[] = [];
  const stopping = new AbortController();
  const reading = (async () => {
    while (!stopping.signal.aborted) {
      const [sums] = (await reader.query(SUMS)).rows;
      totals.add(sums.accounts);
      if (new Set(Object.values(sums)).size !== 1) outOfStep.push(sums);
    }
  })();
  reading.catch(() => undefined);
  return {
    totals,
    async stop() {
      stopping.abort();
      await reading;
      return outOfStep;
    },
  };
}
