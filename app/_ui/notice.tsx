import clsx from "clsx";
import { CircleAlert, CircleCheck, Info, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { Problem } from "@/lib/domain/problem";
import { inPageWords } from "./problem-text";

const LEVELS = {
  ok: { Icon: CircleCheck, label: "OK", icon: "text-good", box: "border-good/25 bg-good/5" },
  info: { Icon: Info, label: "Note", icon: "text-muted", box: "bg-sunken/60" },
  warning: { Icon: TriangleAlert, label: "Warning", icon: "text-warn", box: "border-warn/25 bg-warn-wash" },
  error: { Icon: CircleAlert, label: "Error", icon: "text-bad", box: "border-bad/25 bg-bad-wash" },
};

export type Level = keyof typeof LEVELS;

export function LevelIcon({ level }: { level: Level }): ReactNode {
  const { Icon, label, icon } = LEVELS[level];
  return <Icon role="img" aria-label={label} className={clsx("mt-0.5 size-4 shrink-0", icon)} />;
}

interface NoticeProps {
  level: Level;
  title: ReactNode;
  /** Beside the text, or below it on a narrow screen. */
  actions?: ReactNode;
  children?: ReactNode;
}

export function Notice({ level, title, actions, children }: NoticeProps): ReactNode {
  return (
    <div className={clsx("flex gap-2.5 rounded-lg border px-3 py-2.5", LEVELS[level].box)}>
      <LevelIcon level={level} />
      <div className="flex min-w-0 flex-1 gap-x-4 gap-y-2 max-md:flex-col md:items-center">
        <div className="min-w-0 flex-1 space-y-1 wrap-anywhere">
          <p className="font-medium">{title}</p>
          {children && <div className="space-y-2 text-[13px] whitespace-pre-line text-muted">{children}</div>}
        </div>
        {actions && <div className="flex flex-wrap gap-2 empty:hidden">{actions}</div>}
      </div>
    </div>
  );
}

export function ProblemNotice({ problem, level }: { problem: Problem; level: Level }): ReactNode {
  const { message, hint } = inPageWords(problem);
  return (
    <Notice level={level} title={message}>
      {hint}
    </Notice>
  );
}
