import type { ReactNode } from "react";
import { Badge } from "@/app/_ui/badge";
import { formatMoment } from "@/app/_ui/format";
import type { SequenceView } from "@/lib/domain/sequence-view";

const COLUMNS = ["Sequence", "Last value", "Step", "Ends at", "In the destination", "Last moved"];
const CELL = "px-4 py-2 whitespace-nowrap";

function formatWhole(digits: string): string {
  return BigInt(digits).toLocaleString("en-US");
}

export function SequenceTable({ sequences }: { sequences: SequenceView[] }): ReactNode {
  return (
    <div tabIndex={0} role="group" aria-label="Followed sequences" className="overflow-x-auto">
      <table className="w-full text-left text-[13px] tabular-nums">
        <thead className="border-t bg-sunken/50 text-xs text-muted">
          <tr>
            {COLUMNS.map((title) => (
              <th key={title} scope="col" className={`${CELL} font-medium`}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {sequences.map((row) => (
            <SequenceRow key={row.sequence} row={row} />
          ))}
        </tbody>
      </table>
    </div>
  );
}

function SequenceRow({ row }: { row: SequenceView }): ReactNode {
  const { last_value, upstream_last_value, increment, locked } = row;
  return (
    <tr className="border-t">
      <th scope="row" className="min-w-48 px-4 py-2 text-sm font-medium wrap-anywhere">
        {row.sequence}
      </th>
      <td className={CELL}>
        {row.is_called ? (
          formatWhole(last_value)
        ) : (
          <span className="text-muted">Starts at {formatWhole(last_value)}</span>
        )}
        {last_value !== upstream_last_value && (
          <p className="text-xs text-muted">Ahead of the upstream’s {formatWhole(upstream_last_value)}</p>
        )}
      </td>
      <td className={CELL}>{formatWhole(increment)}</td>
      <td className={`${CELL} text-muted`}>
        {formatWhole(increment.startsWith("-") ? row.min_value : row.max_value)}
        {row.cycle && ", then cycles"}
      </td>
      <td className={CELL}>
        <Badge tone={locked ? "busy" : "good"}>{locked ? "Locked" : "Gives values"}</Badge>
      </td>
      <td className={`${CELL} text-muted`}>
        <time dateTime={row.changed_at}>{formatMoment(row.changed_at)}</time>
      </td>
    </tr>
  );
}
