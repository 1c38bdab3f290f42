/** Before a session writes: shuts out the destination's other writers and, for a reverse source, what would act on its rows. */
import { liftRowRules } from "../../destination/way-back/lifted";
import { publishMarks } from "../../destination/way-back/marks";
import { endWriteRefusal, refuseWrites } from "../../destination/write-refusal";
import { formatLsn, parseLsn } from "../../domain/lsn";
import type { Ledger } from "../ledger/ledger";
import type { Attaching } from "./attaching";

export async function guardDestination(
  { worker, writer }: Attaching,
  ledger: Ledger,
  generation: number,
): Promise<void> {
  const { id, definition, move } = worker.assignment;
  if (definition.destination_writes === "refused") await refuseWrites(writer, id, "definition");
  else await endWriteRefusal(writer, id, "definition");

  // With no generation the destination has lost its records, and the source is like a new one.
  const isRecovering = generation < worker.assignment.generation;
  if (!move?.start || generation === 0 || (ledger.position !== 0n && !isRecovering)) return;
  const tables = ledger.exports.map(({ record }) => record.table);
  await publishMarks(writer, move.start.formerSlot);
  await liftRowRules(writer, id, tables, move.start.checks);
  if (ledger.position !== 0n) return;
  const position = parseLsn(move.start.position);
  await ledger.update(writer, () => ({ reached: { position, lastCommit: null } }));
  worker.addEvent({
    level: "info",
    code: "reverse_started",
    message: `Began at ${formatLsn(position)}, with no copy. The destination's triggers, rules, foreign keys and forced row security are lifted until the cutover.`,
  });
}
