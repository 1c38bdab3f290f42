import Link from "next/link";
import type { ReactNode } from "react";
import { buttonClass } from "./button";

/** Stands in for a whole page that cannot be shown. */
export function DeadEnd({
  title,
  action,
  children,
}: {
  title: string;
  action?: ReactNode;
  children: ReactNode;
}): ReactNode {
  return (
    <div className="mx-auto max-w-md space-y-3 px-4 py-24 text-center wrap-anywhere">
      <h1 className="text-xl font-semibold">{title}</h1>
      <p className="text-muted">{children}</p>
      <div className="flex justify-center gap-2 pt-2">
        <Link href="/" className={buttonClass("secondary")}>
          All sources
        </Link>
        {action}
      </div>
    </div>
  );
}
