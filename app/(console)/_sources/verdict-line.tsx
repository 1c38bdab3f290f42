import clsx from "clsx";
import { CircleAlert, CircleCheck, CircleDashed, CircleMinus, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { Verdict } from "./health";

const LOOKS = {
  good: { Icon: CircleCheck, color: "text-good" },
  busy: { Icon: CircleDashed, color: "text-busy" },
  warn: { Icon: TriangleAlert, color: "text-warn" },
  bad: { Icon: CircleAlert, color: "text-bad" },
  idle: { Icon: CircleMinus, color: "text-muted" },
};

export function VerdictLine({ verdict: { tone, text }, large }: { verdict: Verdict; large?: boolean }): ReactNode {
  const { Icon, color } = LOOKS[tone];
  return (
    <span className={clsx("flex gap-2", large ? "text-base font-semibold" : "font-medium")}>
      <Icon aria-hidden className={clsx("mt-0.5 shrink-0", large ? "size-5" : "size-4", color)} />
      {text}
    </span>
  );
}
