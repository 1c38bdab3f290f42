"use client";

import clsx from "clsx";
import { Progress } from "radix-ui";
import type { ReactNode } from "react";

export function Meter({
  label,
  fraction,
  alarming,
}: {
  label: string;
  fraction: number;
  alarming?: boolean;
}): ReactNode {
  const percent = Math.min(100, Math.floor(fraction * 100));
  return (
    <Progress.Root aria-label={label} value={percent} className="h-1.5 overflow-hidden rounded-full bg-line">
      <Progress.Indicator
        className={clsx(
          "h-full rounded-full duration-700 motion-safe:transition-[width]",
          alarming ? "bg-bad" : "bg-accent",
        )}
        style={{ width: `${String(percent)}%` }}
      />
    </Progress.Root>
  );
}
