import type { ReactNode } from "react";

interface EntryProps {
  title: ReactNode;
  facts: ReactNode;
  actions?: ReactNode;
  children?: ReactNode;
}

/** One row of a list on this page. */
export function Entry({ title, facts, actions, children }: EntryProps): ReactNode {
  return (
    <li className="space-y-2 border-t px-4 py-3">
      <div className="flex flex-wrap items-center justify-between gap-x-4 gap-y-2">
        <div className="min-w-0 flex-1 basis-64 space-y-0.5 wrap-anywhere">
          <p className="flex flex-wrap items-center gap-x-2 gap-y-1 font-medium">{title}</p>
          <p className="text-[13px] text-muted">{facts}</p>
        </div>
        {actions && <div className="flex gap-2">{actions}</div>}
      </div>
      {children}
    </li>
  );
}
