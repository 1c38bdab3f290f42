import * as z from "zod";
import { dropProgressSchemaIfUnused } from "../../destination/progress/drop-schema";
import { messageOf, Refusal } from "../../domain/problem";
import { isReverse } from "../../domain/source/move";
import type { FinishView } from "../../domain/views/move-view";
import type { DeletionView } from "../../domain/views/view";
import { Connection } from "../../postgres/connection";
import { allowWritesSql, meansReadOnly, readReadOnlySetting } from "../../postgres/read-only";
import { readLegs } from "../../store/jobs/moves";
import type { Store } from "../../store/store";
import { recordLeftovers } from "../leftovers/record-leftovers";
import { parseBody } from "../parse-body";
import { deleteSource } from "../sources/delete-source";
import { definitionOf, findSource, refuseIfCuttingOver, refuseIfPoolersPaused } from "../sources/find-source";
import { readMove } from "./read-move";

export const requestSchema = z.strictObject({
  force: z.boolean().default(false).describe("Goes on past what cannot be removed, and names it."),
});

function deleteLeg(store: Store, name: string, force: boolean): Promise<DeletionView> {
  return deleteSource(store, name, { force }).catch((error: unknown) => {
    if (!(error instanceof Refusal) || error.problem.code !== "cleanup_failed") throw error;
    throw new Refusal(409, {
      code: "cleanup_failed",
      message: `The move could not be finished, since its source ${name} could not be deleted. ${error.message}`,
      hint: `Mend the cause and finish ${name} again. Or finish with force, and remove by hand what that leaves: a slot keeps WAL for ever.`,
    });
  });
}

/** Deletes every source of a move, and then the `tidemark` schema on both sides, unless another source uses it. */
export async function finishMove(store: Store, name: string, body: unknown): Promise<FinishView> {
  const { force } = parseBody(requestSchema, body);
  const { source, legs, move } = await store.read(async (db) => {
    const source = await findSource(db, name);
    const legs = await readLegs(db, source);
    for (const { id } of legs) await refuseIfCuttingOver(db, id);
    for (const { id } of force ? [] : legs) await refuseIfPoolersPaused(db, id);
    return { source, legs, move: await readMove(db, source) };
  });
  if (!move.may_finish)
    throw new Refusal(409, {
      code: "not_cut_over",
      message: `The source ${move.next_source} has not been cut over, so there is no move to finish.`,
      hint: "Cut it over first. To give the move up, delete the source.",
    });

  const last = legs.at(-1) ?? source;
  const { upstream_url, primary_url, destination_url } = definitionOf(store, last);
  const [from, to] = [primary_url ?? upstream_url, destination_url];
  const urls = (last.move?.leg ?? 0) % 2 === 1 ? { new: from, old: to } : { old: from, new: to };
  const deletions: DeletionView[] = [];
  // The last leg goes last: after a failure it still tells which database takes writes.
  for (const leg of legs) deletions.push(await deleteLeg(store, leg.name, force));

  const schemasLeft: string[] = [];
  let readOnly: FinishView["read_only"] = null;
  for (const side of ["old", "new"] as const)
    try {
      await Connection.using(urls[side], { applicationName: "tidemark" }, async (connection) => {
        if (side !== move.takes_writes && meansReadOnly(await readReadOnlySetting(connection)))
          readOnly = { database: move[side], sql: allowWritesSql(move[side].database) };
        // An upstream that was never a destination has none of this move's.
        if (urls[side] === to || isReverse(last.move) || last.move?.reverseId)
          await dropProgressSchemaIfUnused(connection);
      });
    } catch (error) {
      schemasLeft.push(`the schema tidemark in the ${side} database (${messageOf(error)})`);
    }
  await store.write((db) => recordLeftovers(store, db, last, schemasLeft));
  return {
    deleted: deletions.map(({ deleted }) => deleted),
    left: [...deletions.flatMap(({ left }) => left), ...schemasLeft],
    read_only: readOnly,
    saved_rows: deletions.flatMap(({ saved_rows }) => saved_rows ?? []),
  };
}
