/** Gives a table that was filled under a hidden name its own, which another table's copy may have until then. */
import { analyze, renameTable } from "../../../destination/staging";
import { problemOf } from "../../../export/status";
import type { Connection } from "../../../postgres/connection";
import type { QualifiedName } from "../../../postgres/quote";
import { addRules, createTable, joinRelatives } from "../../../schema/ddl/create-table";
import { needsItsName } from "../../../schema/ddl/self-references";
import type { DestinationDefinition } from "../../../schema/read/definition-types";
import { pause } from "../../common/waiting";
import type { Export } from "../../ledger/export";
import type { TaskContext } from "../context";
import { outlastLocks } from "../lock-waits";
import { readHoldings } from "../names/holders";
import { Takeovers } from "../names/takeovers";
import { keepingReadersObjects } from "../readers-objects";

interface Revealing {
  context: TaskContext;
  table: Export;
  loader: Connection;
  copy: AbortController;
}

const RETIRING_POLL_MS = 100;
const RETIRING_WAIT_MS_MAX = 600_000;

/** One that was dropped during the copy takes its last changes under its name. Giving up would cost the copy. */
async function awaitRetiring(
  { context, table, loader, copy }: Revealing,
  definition: DestinationDefinition,
): Promise<void> {
  const deadlineMs = performance.now() + RETIRING_WAIT_MS_MAX;
  while (performance.now() < deadlineMs) {
    const [holding] = await readHoldings(context.ledger, loader, table, [definition]);
    if (holding?.holder.state.name !== "dropping") return;
    await pause(RETIRING_POLL_MS, copy.signal);
  }
}

/** In the caller's transaction, which must commit with the entry of the takeovers that it gives. */
export async function reveal(
  revealing: Revealing,
  definition: DestinationDefinition,
  hidden: QualifiedName,
  { populates = true, built = [] as readonly string[] } = {},
): Promise<Takeovers> {
  const { context, table, loader } = revealing;
  const finish = async (name?: QualifiedName): Promise<void> => {
    const indexes = definition.indexes.filter((index) => !built.includes(index.name));
    await addRules(loader, { ...definition, indexes }, name);
    await analyze(loader, name ?? definition);
  };
  // Readers of a predecessor wait from the trade on, so all that takes long comes before it.
  const replaces = (await readHoldings(context.ledger, loader, table, [definition])).length > 0;
  const isFinishedHidden = replaces && !needsItsName(definition);
  if (isFinishedHidden) await outlastLocks(loader, [table], () => finish(hidden));
  return outlastLocks(loader, [table], async () => {
    if (replaces) await awaitRetiring(revealing, definition);
    const takeovers = Takeovers.forOwnName(context, table, definition);
    await takeovers.survey(loader);
    const trade = async (): Promise<void> => {
      await takeovers.vacate(loader);
      await renameTable(loader, hidden, definition.name);
      if (!isFinishedHidden) await finish();
      await joinRelatives(loader, definition);
    };
    const disturbance = { table, observer: null, change: null, takes: takeovers.takenBy(table) };
    await keepingReadersObjects(loader, [disturbance], trade, { populates });
    return takeovers;
  });
}

/** Where a reader's object stopped the last try, this throws if it still would, so that the rows are not copied in vain. */
export async function retryReplacing(
  revealing: Revealing,
  definition: DestinationDefinition,
  hidden: QualifiedName,
): Promise<void> {
  const { table, loader } = revealing;
  if (problemOf(table.record)?.code !== "cannot_reshape") return;
  await loader.execute("BEGIN");
  try {
    await createTable(loader, definition, hidden);
    await reveal(revealing, definition, hidden, { populates: false });
  } finally {
    await loader.rollback();
  }
}
