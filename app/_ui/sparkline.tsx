"use client";

import { memo, type ReactNode } from "react";
import { Area, AreaChart, YAxis } from "recharts";

interface SparklineProps {
  label: string;
  /** A null is a gap. */
  values: (number | null)[];
  /** The height stands for at least this much, so that a trifle stays flat. */
  topMin: number;
}

/** A line that began only a moment ago is stretched, but to no fewer steps than this. */
const STEPS_MIN = 12;

export const Sparkline = memo(function Sparkline({ label, values, topMin }: SparklineProps): ReactNode {
  const first = Math.max(
    0,
    Math.min(
      values.findIndex((value) => value !== null),
      values.length - STEPS_MIN,
    ),
  );
  return (
    <div role="img" aria-label={label} className="h-8 border-b">
      <AreaChart
        responsive
        width="100%"
        height="100%"
        accessibilityLayer={false}
        data={values.slice(first).map((value) => ({ value }))}
        margin={{ top: 2, right: 0, bottom: 1, left: 0 }}
      >
        <YAxis hide domain={[0, Math.max(topMin, ...values.map((value) => value ?? 0))]} />
        <Area
          dataKey="value"
          stroke="var(--color-accent)"
          strokeWidth={1.5}
          fill="var(--color-accent)"
          fillOpacity={0.12}
          activeDot={false}
          isAnimationActive={false}
        />
      </AreaChart>
    </div>
  );
});
