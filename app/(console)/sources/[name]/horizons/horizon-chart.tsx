"use client";

import { type ReactNode, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { sourcePath, useLive } from "@/app/_client/queries";
import { formatBytes, formatCompact } from "@/app/_ui/format";
import { Segmented } from "@/app/_ui/inputs";
import { Section } from "@/app/_ui/section";
import { Empty, Loaded } from "@/app/_ui/states";
import type { HolderSample, HorizonHistoryView } from "@/lib/domain/views/standby-view";
import { DRAWN_TABLES_MAX } from "../_charts/plots";
import { RANGES, timelineOf, type Range } from "../_charts/ranges";
import { Legend, TimeChart, type Scale, type Series } from "../_charts/time-chart";

const MEASURES = {
  oldest: "Any rows",
  catalog_xmin_age: "Catalog rows",
  xmin_age: "Table rows",
  retained_wal_bytes: "WAL",
};
type Measure = keyof typeof MEASURES;

const AGE: Scale = { kind: "decimal", format: formatCompact, topMin: 10 };
const BYTES: Scale = { kind: "bytes", format: formatBytes, topMin: 64 * 1024 };

function labelOf({ server, name }: HolderSample): string {
  return `${name} on the ${server}`;
}

/** A transaction holds only table rows, and a logical slot only the catalogs', so neither measure alone shows all holders. */
function amountOf(holder: HolderSample, measure: Measure): number | null {
  if (measure !== "oldest") return holder[measure];
  const ages = [holder.xmin_age, holder.catalog_xmin_age].filter((age) => age !== null);
  return ages.length > 0 ? Math.max(...ages) : null;
}

/** A line for each of the holders that held the most. They are in the order of their names, to keep their colours. */
function seriesOf({ points }: HorizonHistoryView, measure: Measure): Series[] {
  const peaks = new Map<string, number>();
  for (const holder of points.flatMap(({ holders }) => holders ?? [])) {
    const amount = amountOf(holder, measure);
    if (amount !== null) peaks.set(labelOf(holder), Math.max(peaks.get(labelOf(holder)) ?? 0, amount));
  }
  const worst = [...peaks].sort(([, a], [, b]) => b - a).slice(0, DRAWN_TABLES_MAX);
  return worst
    .map(([label]) => label)
    .sort()
    .map((label, index) => ({
      label,
      color: `var(--series-${String(index)})`,
      values: points.map(({ holders }) => {
        const holder = holders?.find((one) => labelOf(one) === label);
        return holder ? amountOf(holder, measure) : null;
      }),
    }));
}

export function HorizonChart({ source }: { source: LiveSource }): ReactNode {
  const [range, setRange] = useState<Range>("300");
  const [measure, setMeasure] = useState<Measure>("oldest");
  const query = useLive<HorizonHistoryView>(`${sourcePath(source.name)}/horizons/history?seconds=${range}`, 3000);
  const isWal = measure === "retained_wal_bytes";
  return (
    <Section
      title="Over time"
      description={`${isWal ? "The WAL that each slot retains" : "The age of each horizon, in transactions"}, recorded while the source runs.`}
      actions={
        <>
          <Segmented label="Held back" value={measure} options={MEASURES} onChange={setMeasure} />
          <Segmented label="Range" value={range} options={RANGES} onChange={setRange} />
        </>
      }
    >
      <Loaded query={query} loading="Loading history…">
        {(history) => {
          const series = seriesOf(history, measure);
          if (series.length === 0) return <Empty>Nothing of this kind was held back in this range.</Empty>;
          const timeline = timelineOf(history, history.points, source.created_at);
          return (
            <>
              <TimeChart
                title="Horizons over time"
                timeline={timeline}
                series={series}
                scale={isWal ? BYTES : AGE}
                className="h-56"
              />
              <Legend series={series} />
            </>
          );
        }}
      </Loaded>
    </Section>
  );
}
