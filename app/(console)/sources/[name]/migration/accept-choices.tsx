import type { ReactNode } from "react";
import { Checkbox } from "@/app/_ui/inputs";
import { withChecked } from "@/app/_ui/selection";
import { blockerTitle } from "./blocker-titles";

interface AcceptChoicesProps {
  /** Of the last report's items that block. */
  codes: readonly string[];
  accepted: ReadonlySet<string>;
  onChange: (accepted: Set<string>) => void;
}

export function AcceptChoices({ codes, accepted, onChange }: AcceptChoicesProps): ReactNode {
  if (codes.length === 0) return null;
  return (
    <fieldset className="space-y-1.5">
      <legend className="font-medium">Go on without mending</legend>
      <p className="text-[13px] text-muted">The destination will then differ in these, as the report below says.</p>
      <div className="flex flex-wrap gap-x-6 gap-y-2">
        {codes.map((code) => (
          <label key={code} className="flex items-center gap-2">
            <Checkbox
              checked={accepted.has(code)}
              onCheckedChange={(checked) => {
                onChange(withChecked(accepted, [code], checked === true));
              }}
            />
            {blockerTitle(code)}
          </label>
        ))}
      </div>
    </fieldset>
  );
}
