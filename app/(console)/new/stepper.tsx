import clsx from "clsx";
import { Check } from "lucide-react";
import type { ReactNode } from "react";

interface StepperProps {
  titles: readonly string[];
  current: number;
  /** The last step that may be opened. */
  reachable: number;
  onChange: (step: number) => void;
}

export function Stepper({ titles, current, reachable, onChange }: StepperProps): ReactNode {
  return (
    <ol aria-label="Steps" className="grid auto-cols-fr grid-flow-col gap-1.5">
      {titles.map((title, step) => (
        <li key={title}>
          <button
            type="button"
            aria-current={step === current && "step"}
            disabled={step > reachable}
            className={clsx(
              "flex w-full items-center gap-1.5 border-t-4 pt-2 pb-1 text-left text-[13px] font-medium",
              step <= current && "border-accent",
              step !== current && "text-muted enabled:hover:text-ink",
            )}
            onClick={() => {
              onChange(step);
            }}
          >
            <span aria-hidden className="max-sm:hidden">
              {step < current ? <Check className="size-3.5 text-accent" /> : `${String(step + 1)}.`}
            </span>
            {title}
          </button>
        </li>
      ))}
    </ol>
  );
}
