import type { ReactNode } from "react";
import { Checkbox } from "@/app/_ui/inputs";

interface ForceChoiceProps {
  verb: string;
  checked: boolean;
  onChange: (checked: boolean) => void;
}

/** Offered once a removal has failed. */
export function ForceChoice({ verb, checked, onChange }: ForceChoiceProps): ReactNode {
  return (
    <label className="flex items-center gap-3">
      <Checkbox
        checked={checked}
        onCheckedChange={(state) => {
          onChange(state === true);
        }}
      />
      {verb} it anyway, and list what is left. A slot that is left keeps WAL on the upstream until you drop it.
    </label>
  );
}
