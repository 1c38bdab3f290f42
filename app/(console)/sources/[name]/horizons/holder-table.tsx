import type { ReactNode } from "react";
import { Badge } from "@/app/_ui/badge";
import { countOf, formatBytes, formatMoment, labelOf } from "@/app/_ui/format";
import { Meter } from "@/app/_ui/meter";
import { Section } from "@/app/_ui/section";
import type { HolderView, HorizonServer } from "@/lib/domain/standby-view";

const WAL_ALARM_FRACTION = 0.8;
const COLUMNS = { Holder: "w-[46%]", "Table rows (xmin)": "", "Catalog rows (catalog_xmin)": "", "Retained WAL": "" };
const CELL = "px-4 py-2.5 align-top";
const DETAIL = "text-xs text-muted";
const NOTHING = <span className="text-muted">–</span>;

const DESCRIPTIONS: Record<HorizonServer, string> = {
  primary: "Vacuum keeps the rows that died after the oldest of these. An age counts the transactions since.",
  standby: "The primary’s vacuum respects these only through hot_standby_feedback or the horizon guard.",
};
const PURPOSES = { stream: "stream", copy: "copy", guard: "horizon guard" };

export function HolderTable({ server, holders }: { server: HorizonServer; holders: HolderView[] }): ReactNode {
  if (holders.length === 0) return null;
  return (
    <Section flush title={`On the ${server}`} description={DESCRIPTIONS[server]}>
      <div tabIndex={0} role="group" aria-label={`Holders on the ${server}`} className="overflow-x-auto">
        <table className="w-full min-w-180 table-fixed text-left tabular-nums">
          <thead className={DETAIL}>
            <tr>
              {Object.entries(COLUMNS).map(([title, width]) => (
                <th key={title} scope="col" className={`px-4 pb-2 font-medium ${width}`}>
                  {title}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {holders.map((holder) => (
              <tr key={`${holder.kind} ${holder.name}`} className="border-t">
                <th scope="row" className={`${CELL} font-normal`}>
                  <Who holder={holder} />
                </th>
                <td className={CELL}>
                  <Horizon xid={holder.xmin} age={holder.xmin_age} />
                </td>
                <td className={CELL}>
                  <Horizon xid={holder.catalog_xmin} age={holder.catalog_xmin_age} />
                </td>
                <td className={CELL}>
                  <RetainedWal holder={holder} />
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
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
