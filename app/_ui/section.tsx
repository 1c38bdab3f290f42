import clsx from "clsx";
import { type ReactNode, useId } from "react";

export const CARD_CLASS = "min-w-0 rounded-xl border bg-surface";

interface SectionProps {
  /** For links to it. */
  id?: string;
  title: ReactNode;
  description?: ReactNode;
  actions?: ReactNode;
  /** The content reaches the card's edges, as a list's rows do. */
  flush?: boolean;
  children: ReactNode;
}

export function Section({ id, title, description, actions, flush, children }: SectionProps): ReactNode {
  const titleId = useId();
  return (
    <section id={id} aria-labelledby={titleId} className={CARD_CLASS}>
      <div className="flex flex-wrap items-center justify-between gap-x-4 gap-y-2 px-4 pt-4 pb-3">
        <div className="min-w-0">
          <h2 id={titleId} className="text-[15px] font-semibold">
            {title}
          </h2>
          {description && <p className="mt-0.5 text-[13px] text-muted">{description}</p>}
        </div>
        {actions && <div className="flex flex-wrap items-center gap-2">{actions}</div>}
      </div>
      <div className={clsx(!flush && "px-4 pb-4")}>{children}</div>
    </section>
  );
}
