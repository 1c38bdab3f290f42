import type { ColumnDef } from "@tanstack/react-table";
import type { ReactNode } from "react";
import { Badge } from "@/app/_ui/badge";
import { DataTable } from "@/app/_ui/data-table";
import { formatMoment } from "@/app/_ui/format";
import type { SequenceView } from "@/lib/domain/views/sequence-view";

function formatWhole(digits: string): string {
  return BigInt(digits).toLocaleString("en-US");
}

const COLUMNS: ColumnDef<SequenceView>[] = [
  { header: "Sequence", accessorKey: "sequence" },
  {
    header: "Last value",
    accessorFn: (row) => Number(row.last_value),
    cell: ({ row }) => <LastValue {...row.original} />,
  },
  { header: "Step", cell: ({ row }) => formatWhole(row.original.increment) },
  {
    header: "Ends at",
    cell: ({ row: { original } }) => (
      <span className="text-muted">
        {formatWhole(original.increment.startsWith("-") ? original.min_value : original.max_value)}
        {original.cycle && ", then cycles"}
      </span>
    ),
  },
  {
    header: "In the destination",
    cell: ({ row: { original } }) => (
      <Badge tone={original.locked ? "busy" : "good"}>{original.locked ? "Locked" : "Gives values"}</Badge>
    ),
  },
  {
    header: "Last set by Tidemark",
    accessorKey: "changed_at",
    cell: ({ row: { original } }) => (
      <time dateTime={original.changed_at} className="text-muted">
        {formatMoment(original.changed_at)}
      </time>
    ),
  },
];

export function SequenceTable({ sequences }: { sequences: SequenceView[] }): ReactNode {
  return <DataTable label="Followed sequences" rows={sequences} columns={COLUMNS} keyOf={({ sequence }) => sequence} />;
}

function LastValue({ is_called, last_value, upstream_last_value }: SequenceView): ReactNode {
  return (
    <>
      {is_called ? formatWhole(last_value) : <span className="text-muted">Starts at {formatWhole(last_value)}</span>}
      {last_value !== upstream_last_value && (
        <p className="text-xs text-muted">Upstream, as last read: {formatWhole(upstream_last_value)}</p>
      )}
    </>
  );
}
