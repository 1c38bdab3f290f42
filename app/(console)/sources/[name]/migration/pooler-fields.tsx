import { Plus, X } from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "@/app/_ui/button";
import { TextField } from "@/app/_ui/inputs";
import type { CutoverForm, FormFaults } from "./cutover-form";

interface PoolerFieldsProps {
  form: CutoverForm;
  faults: FormFaults;
  /** The hosts and ports of the move's last request. */
  earlier: readonly string[];
  onChange: (changes: Partial<CutoverForm>) => void;
}

export function PoolerFields({ form, faults, earlier, onChange }: PoolerFieldsProps): ReactNode {
  const { poolerUrls: urls } = form;
  return (
    <fieldset className="min-w-0 space-y-3 rounded-lg border px-3 pb-3">
      <legend className="px-1 font-medium">PgBouncer</legend>
      <p className="text-[13px] wrap-anywhere text-muted">
        First edit each PgBouncer’s file so that the database leads to the destination, and do not reload it.
        {earlier.length > 0 &&
          ` The last request named ${earlier.join(", ")}. This page does not keep their passwords.`}
      </p>
      {urls.map((url, place) => (
        <div key={place} className="flex items-start gap-2">
          <div className="min-w-0 flex-1">
            <TextField
              type="password"
              autoComplete="new-password"
              label={urls.length > 1 ? `Admin console ${place + 1}` : "Admin console"}
              placeholder="postgres://admin:PASSWORD@HOST:6432/pgbouncer"
              value={url}
              error={url.trim() ? undefined : faults.poolerUrls}
              onChange={({ target }) => {
                onChange({ poolerUrls: urls.with(place, target.value) });
              }}
            />
          </div>
          {urls.length > 1 && (
            <Button
              variant="quiet"
              icon={X}
              className="mt-6.5"
              aria-label={`Remove admin console ${place + 1}`}
              onClick={() => {
                onChange({ poolerUrls: urls.toSpliced(place, 1) });
              }}
            />
          )}
        </div>
      ))}
      <Button
        small
        icon={Plus}
        onClick={() => {
          onChange({ poolerUrls: [...urls, ""] });
        }}
      >
        Add a PgBouncer
      </Button>
      <TextField
        label="Database name in PgBouncer"
        className="block max-w-xs"
        value={form.poolerDatabase}
        error={faults.poolerDatabase}
        onChange={({ target }) => {
          onChange({ poolerDatabase: target.value });
        }}
      />
    </fieldset>
  );
}
