"use client";

import type { UseQueryResult } from "@tanstack/react-query";
import clsx from "clsx";
import { ChevronDown } from "lucide-react";
import { memo, type ReactNode, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { sourcePath, useLive } from "@/app/_client/queries";
import { Button } from "@/app/_ui/button";
import { Checklist } from "@/app/_ui/checklist";
import { countOf, labelOf } from "@/app/_ui/format";
import { Segmented } from "@/app/_ui/inputs";
import { PopoverPanel } from "@/app/_ui/popover";
import { Section } from "@/app/_ui/section";
import { Empty, Loaded } from "@/app/_ui/states";
import type { HistoryView } from "@/lib/domain/views/view";
import { gatherMarks } from "./marks";
import {
  DRAWN_TABLES_MAX,
  plotLagBytes,
  plotLagSeconds,
  plotLegBytes,
  plotLegSeconds,
  plotPositions,
  type Plotter,
  TABLE_THROUGHPUT_PLOTS,
  THROUGHPUT_PLOTS,
} from "./plots";
import { RANGES, timelineOf, type Range } from "./ranges";
import { ReplicaSection } from "./replica-section";
import { breakAtGenerations, pickDrawnTables } from "./series";
import { Legend, TimeChart } from "./time-chart";

const OFFSET_PLOTS = { position: plotPositions, lag: plotLagBytes };
const LEG_PLOTS = { seconds: plotLegSeconds, bytes: plotLegBytes };

/** The charts of the source, or of one `table`. */
export function ChartsSection({ source, table }: { source: LiveSource; table?: string }): ReactNode {
  const [range, setRange] = useState<Range>("300");
  const [offsetsAs, setOffsetsAs] = useState<keyof typeof OFFSET_PLOTS>("position");
  const [throughputOf, setThroughputOf] = useState<keyof typeof THROUGHPUT_PLOTS>("changes");
  const [legsIn, setLegsIn] = useState<keyof typeof LEG_PLOTS>("seconds");
  const { tables, choose } = useDrawnTables(source, table);
  const search = new URLSearchParams([["seconds", range], ...tables.map((table) => ["tables", table])]);
  const query = useLive<HistoryView>(
    `${sourcePath(source.name)}/history?${search.toString()}`,
    Number(range) <= 300 ? 1000 : 5000,
  );
  const shared = { query, tables, createdAt: source.created_at, onlyTable: table };

  return (
    <div className="grid gap-4 lg:grid-cols-[2fr_1fr]">
      <Section
        title="Offsets"
        description={`What ${table ? "the" : "each"} table has committed, against what is known upstream. A table that keeps up lies on the source’s line.`}
        actions={
          <>
            <Segmented
              label="Show offsets as"
              value={offsetsAs}
              options={{ position: "Position", lag: "Lag" }}
              onChange={setOffsetsAs}
            />
            <Segmented label="Range" value={range} options={RANGES} onChange={setRange} />
            {table === undefined && (
              <PopoverPanel
                label="Tables to draw"
                trigger={
                  <Button small>
                    {countOf(tables.length, "table")} drawn
                    <ChevronDown aria-hidden className="size-4" />
                  </Button>
                }
              >
                <Checklist
                  noun="tables"
                  items={source.exports.map(({ table, status }) => ({ name: table, detail: labelOf(status) }))}
                  selected={new Set(tables)}
                  selectedMax={DRAWN_TABLES_MAX}
                  onChange={(selected) => {
                    choose([...selected]);
                  }}
                />
                <Button
                  small
                  variant="quiet"
                  onClick={() => {
                    choose(null);
                  }}
                >
                  Choose for me: tables that are behind come first
                </Button>
              </PopoverPanel>
            )}
          </>
        }
      >
        <Chart {...shared} title="Offsets over time" plot={OFFSET_PLOTS[offsetsAs]} isMain />
      </Section>
      <div className="grid min-w-0 gap-4 md:max-lg:grid-cols-2">
        <Section
          title="Throughput"
          actions={
            <Segmented
              label="Throughput of"
              value={throughputOf}
              options={{ changes: "Changes", bytes: "Bytes", copy: "Copy" }}
              onChange={setThroughputOf}
            />
          }
        >
          <Chart
            {...shared}
            title="Throughput over time"
            plot={(table ? TABLE_THROUGHPUT_PLOTS : THROUGHPUT_PLOTS)[throughputOf]}
            hasLegend
          />
        </Section>
        <Section title="Lag">
          <Chart {...shared} title="Lag over time" plot={plotLagSeconds} />
        </Section>
      </div>
      {source.upstream.is_physical_replica && table === undefined && (
        <div className="min-w-0 lg:col-span-2">
          <ReplicaSection
            source={source}
            actions={
              <Segmented
                label="Legs in"
                value={legsIn}
                options={{ seconds: "Seconds", bytes: "Bytes" }}
                onChange={setLegsIn}
              />
            }
          >
            <Chart {...shared} title="Lag of each leg over time" plot={LEG_PLOTS[legsIn]} hasLegend />
          </ReplicaSection>
        </div>
      )}
    </div>
  );
}

function useDrawnTables(
  { exports }: LiveSource,
  only: string | undefined,
): { tables: string[]; choose: (tables: string[] | null) => void } {
  const [{ tables, isByUser }, setDrawn] = useState<{ tables: string[]; isByUser: boolean }>({
    tables: only === undefined ? [] : [only],
    isByUser: only !== undefined,
  });
  const wanted = isByUser
    ? tables.filter((name) => exports.some(({ table }) => table === name))
    : pickDrawnTables(tables, exports, DRAWN_TABLES_MAX);
  if (JSON.stringify(wanted) !== JSON.stringify(tables)) setDrawn({ tables: wanted, isByUser });
  return {
    tables,
    choose: (chosen) => {
      setDrawn({ tables: chosen ?? [], isByUser: chosen !== null });
    },
  };
}

interface ChartProps {
  title: string;
  plot: Plotter;
  tables: string[];
  createdAt: string;
  /** Leaves out the marks of other tables. */
  onlyTable: string | undefined;
  isMain?: boolean;
  hasLegend?: boolean;
}

function Chart({ query, ...props }: ChartProps & { query: UseQueryResult<HistoryView> }): ReactNode {
  return (
    <div className={clsx("grid grid-cols-1 items-center", props.isMain ? "min-h-64 lg:min-h-82" : "min-h-32")}>
      <Loaded query={query} loading="Loading history…">
        {(history) => <Drawing {...props} history={history} />}
      </Loaded>
    </div>
  );
}

/** Drawn again for new history alone, and not also for each answer about the source. */
const Drawing = memo(function Drawing({
  history,
  title,
  plot,
  tables,
  createdAt,
  onlyTable,
  isMain,
  hasLegend = isMain,
}: ChartProps & { history: HistoryView }): ReactNode {
  const points = breakAtGenerations(history.points);
  if (points.filter(({ source }) => source).length < 2) return <Empty>No reports in this range yet.</Empty>;
  const timeline = timelineOf(history, points, createdAt);
  const { series, scale } = plot(points, tables);
  const events = isMain ? history.marks.filter(({ table }) => table === null || table === (onlyTable ?? table)) : [];
  const marks = gatherMarks(events, timeline.untilMs - timeline.fromMs);
  return (
    <div>
      <TimeChart
        title={title}
        timeline={timeline}
        series={series}
        scale={scale}
        marks={marks}
        className={isMain ? "h-56 lg:h-74" : "h-32 lg:h-35"}
      />
      {hasLegend && <Legend series={series} scale={scale} marks={marks} />}
    </div>
  );
});
