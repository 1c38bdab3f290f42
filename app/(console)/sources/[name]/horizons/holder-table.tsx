import type { ColumnDef } from "@tanstack/react-table";
import type { ReactNode } from "react";
import { Badge } from "@/app/_ui/badge";
import { DataTable } from "@/app/_ui/data-table";
import { countOf, formatBytes, formatMoment, labelOf } from "@/app/_ui/format";
import { Meter } from "@/app/_ui/meter";
import { Section } from "@/app/_ui/section";
import type { HolderView, HorizonServer } from "@/lib/domain/views/standby-view";

const WAL_ALARM_FRACTION = 0.8;
const DETAIL = "text-xs font-normal text-muted";
const NOTHING = <span className="text-muted">–</span>;

const DESCRIPTIONS: Record<HorizonServer, string> = {
  primary: "Vacuum keeps the rows that died after the oldest of these. An age counts the transactions since.",
  standby: "The primary’s vacuum respects these only through hot_standby_feedback or the horizon guard.",
};
const PURPOSES = { stream: "stream", copy: "copy", guard: "horizon guard" };

const COLUMNS: ColumnDef<HolderView>[] = [
  { header: "Holder", accessorKey: "name", cell: ({ row }) => <Who holder={row.original} /> },
  {
    header: "Table rows (xmin)",
    accessorFn: ({ xmin_age }) => xmin_age ?? -1,
    cell: ({ row: { original } }) => <Horizon xid={original.xmin} age={original.xmin_age} />,
  },
  {
    header: "Catalog rows (catalog_xmin)",
    accessorFn: ({ catalog_xmin_age }) => catalog_xmin_age ?? -1,
    cell: ({ row: { original } }) => <Horizon xid={original.catalog_xmin} age={original.catalog_xmin_age} />,
  },
  {
    header: "Retained WAL",
    accessorFn: ({ retained_wal_bytes }) => retained_wal_bytes ?? -1,
    cell: ({ row }) => <RetainedWal holder={row.original} />,
  },
];

export function HolderTable({ server, holders }: { server: HorizonServer; holders: HolderView[] }): ReactNode {
  if (holders.length === 0) return null;
  return (
    <Section flush title={`On the ${server}`} description={DESCRIPTIONS[server]}>
      <DataTable
        label={`Holders on the ${server}`}
        rows={holders}
        columns={COLUMNS}
        keyOf={({ kind, name }) => `${kind} ${name}`}
      />
    </Section>
  );
}

function Who({ holder }: { holder: HolderView }): ReactNode {
  const { kind, name, database, application, since, tidemark } = holder;
  const details = [
    labelOf(kind),
    database && `database ${database}`,
    !tidemark && application && `application ${application}`,
    since && `since ${formatMoment(since)}`,
  ];
  return (
    <>
      <div className="flex flex-wrap items-center gap-x-2 gap-y-1 font-medium wrap-anywhere">
        {name}
        {tidemark && <Badge tone="busy">Tidemark’s {PURPOSES[tidemark.purpose]}</Badge>}
        {holder.merged && <Badge tone="warn">Merged</Badge>}
        {holder.invalidated && <Badge tone="bad">Invalidated</Badge>}
      </div>
      <p className={`${DETAIL} wrap-anywhere`}>
        {details.filter(Boolean).join(", ")}.{tidemark && ` Source ${tidemark.source}. ${tidemark.goes}`}
      </p>
    </>
  );
}

function Horizon({ xid, age }: { xid: number | null; age: number | null }): ReactNode {
  if (xid === null) return NOTHING;
  return (
    <>
      {countOf(age ?? 0, "transaction")} old
      <p className={`${DETAIL} font-mono`}>{xid}</p>
    </>
  );
}

function RetainedWal({ holder }: { holder: HolderView }): ReactNode {
  const { name, retained_wal_bytes: bytes, retained_wal_bytes_max: bytesMax } = holder;
  if (bytes === null) return NOTHING;
  const fraction = bytesMax === null ? null : bytes / Math.max(1, bytesMax);
  return (
    <div className="max-w-40 space-y-1">
      {formatBytes(bytes)}{" "}
      <span className={DETAIL}>{bytesMax === null ? "with no limit" : `of ${formatBytes(bytesMax)}`}</span>
      {fraction !== null && (
        <Meter label={`WAL retained by ${name}`} fraction={fraction} alarming={fraction >= WAL_ALARM_FRACTION} />
      )}
    </div>
  );
}
