import type { ReactNode } from "react";
import { Copyable } from "@/app/_ui/copyable";
import { nameSome } from "@/app/_ui/format";
import { Notice } from "@/app/_ui/notice";
import { describeSavedRows } from "@/lib/domain/source/saved-rows";
import type { FinishView, MoveView } from "@/lib/domain/views/move-view";
import type { DeletionView } from "@/lib/domain/views/view";
import { addressOf } from "./figures";
import { otherSide, wayBackOf } from "./move";
import type { Removal } from "./removal";

/** The outcome of a deletion, or of the finish of a move. What they could not remove is listed apart, for as long as it lasts. */
export function RemovalNotice({ removal }: { removal: Removal }): ReactNode {
  const { saved_rows: saved = [] } = removal.answer;
  return (
    <div role="status" className="space-y-3">
      {removal.kind === "finish" ? <Finished {...removal} /> : <Deleted {...removal} />}
      {saved.length > 0 && (
        <Notice level="info" title="These saved rows stay where they are.">
          {saved.map((one) => `${one.name}: ${describeSavedRows(one)}`).join("\n")}
        </Notice>
      )}
    </div>
  );
}

function Deleted({ answer, move }: { answer: DeletionView; move: MoveView | undefined }): ReactNode {
  const { deleted, upstream_read_only, destination_read_only } = answer;
  const wayBack = move && wayBackOf(move);
  return (
    <>
      <Notice level="ok" title={`Deleted ${deleted}. Its tables stay in the destination.`} />
      {upstream_read_only &&
        (wayBack && wayBack.source !== deleted ? (
          <Notice level="info" title={`Its upstream stays read-only, and ${wayBack.source} keeps it current.`}>
            To make it take writes again, cut {wayBack.source} over.
          </Notice>
        ) : (
          <StaysReadOnly subject="Its upstream" sql={upstream_read_only.sql} />
        ))}
      {destination_read_only && (
        <StaysReadOnly
          subject={wayBack ? `The ${otherSide(wayBack.from)} database` : "Its destination"}
          sql={destination_read_only.sql}
        />
      )}
    </>
  );
}

function Finished({ answer: { deleted, read_only }, move }: { answer: FinishView; move: MoveView }): ReactNode {
  const side = move.takes_writes ?? "new";
  return (
    <>
      <Notice level="ok" title={`The move is finished. The ${side} database, ${addressOf(move[side])}, takes writes.`}>
        Deleted {nameSome(deleted)}.
      </Notice>
      {read_only && (
        <StaysReadOnly
          subject={`The ${otherSide(side)} database, ${addressOf(read_only.database)},`}
          sql={read_only.sql}
        />
      )}
    </>
  );
}

function StaysReadOnly({ subject, sql }: { subject: string; sql: string }): ReactNode {
  return (
    <Notice level="info" title={`${subject} stays read-only.`}>
      To undo that, run this there, and have its clients connect again:
      <Copyable text={sql} />
    </Notice>
  );
}
