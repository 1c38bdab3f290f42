import { Trash2 } from "lucide-react";
import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { Copyable } from "@/app/_ui/copyable";
import { formatMoment } from "@/app/_ui/format";
import { Section } from "@/app/_ui/section";
import { describeSavedRows, formatSavedSize } from "@/lib/domain/source/saved-rows";
import { AskButton } from "./source-dialogs";

export function SavedRowsSection({ source: { saved_rows } }: { source: LiveSource }): ReactNode {
  if (saved_rows.length === 0) return null;
  return (
    <div id="saved-rows" className="scroll-mt-4">
      <Section
        title="Saved rows"
        description={`These are plain tables that take ${formatSavedSize(saved_rows)} in the destination, and may be the last copy of their rows. Write back those that you want, then discard them.`}
        actions={
          saved_rows.length > 1 && (
            <AskButton small icon={Trash2} question={{ kind: "discard", saved: saved_rows }}>
              Discard all…
            </AskButton>
          )
        }
      >
        <ul className="max-h-[32rem] space-y-4 overflow-y-auto">
          {saved_rows.map((saved) => (
            <li key={saved.name} className="space-y-1.5">
              <div className="flex flex-wrap items-center justify-between gap-2">
                <p className="min-w-0 font-medium wrap-anywhere">
                  {describeSavedRows(saved)}{" "}
                  <span className="text-[13px] font-normal whitespace-nowrap text-muted">
                    {formatSavedSize([saved])}
                    {saved.saved_at && ` · ${formatMoment(saved.saved_at)}`}
                  </span>
                </p>
                <AskButton small icon={Trash2} question={{ kind: "discard", saved: [saved] }}>
                  Discard…
                </AskButton>
              </div>
              <Copyable text={saved.query} />
            </li>
          ))}
        </ul>
      </Section>
    </div>
  );
}
