"use client";

import { type ReactNode, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { sourcePath, useAction, useLookup } from "@/app/_client/queries";
import { refreshTablesAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Checklist } from "@/app/_ui/checklist";
import { Modal } from "@/app/_ui/dialog";
import { countOf, nameSome } from "@/app/_ui/format";
import { Checkbox } from "@/app/_ui/inputs";
import { RequestError } from "@/app/_ui/request-error";
import { Loaded } from "@/app/_ui/states";
import type { ConnectedTablesView } from "@/lib/domain/views/view";
import { circumstancesOf } from "../circumstances";
import { JobCard } from "./job-card";

interface RefreshDialogProps {
  source: LiveSource;
  tables: string[];
  onClose: () => void;
}

function describeLoss(archives: string[], tableCount: number): string {
  if (archives.length === 0) return "Rows that were added or changed in the destination alone are lost.";
  const others = archives.length < tableCount ? " The other tables lose such rows." : "";
  return `Changes made in the destination to the upstream’s rows are lost. An archive keeps the rows that the upstream lacks: ${nameSome(archives)}.${others}`;
}

export function RefreshDialog({ source, tables, onClose }: RefreshDialogProps): ReactNode {
  const connected = useLookup<ConnectedTablesView>(`${sourcePath(source.name)}/tables/connected`, { tables });
  const [included, setIncluded] = useState<ReadonlySet<string>>(new Set());
  const chosen = [...tables, ...included];
  const rows = source.exports.filter(({ table }) => chosen.includes(table));
  const archives = rows.flatMap(({ table, arrival }) => (arrival?.keeps_deleted ? table : []));
  const keeping = rows.flatMap(({ table, keeps_rows, arrival }) =>
    keeps_rows && !arrival?.keeps_deleted ? table : [],
  );
  const [deletesKept, setDeletesKept] = useState(false);
  const start = useAction(
    (preview: boolean) =>
      refreshTablesAction(source.name, { tables: chosen, preview, ...(!deletesKept && { keep_rows: true }) }),
    circumstancesOf(source),
  );
  // The job outlasts the outcome of its request, which its own end would make out of date.
  const [jobId, setJobId] = useState<string>();
  const job = source.jobs.find(({ id }) => id === jobId);
  const hasRefreshed = job?.request.preview === false && job.status !== "failed";
  const isWorking = start.isPending || job?.status === "running";
  const isPreview = start.isPending ? start.variables : job?.request.preview === true;

  function begin(preview: boolean): void {
    start.mutate(preview, {
      onSuccess: ({ id }) => {
        setJobId(id);
      },
    });
  }

  return (
    <Modal
      title={`Refresh ${nameSome(tables)}`}
      description={`Tidemark reads the upstream’s rows again and writes only the difference, in one transaction. ${describeLoss(archives, rows.length)} Readers are not blocked, and other tables keep streaming.`}
      closeLabel={job ? "Close" : "Cancel"}
      onClose={onClose}
      actions={
        !hasRefreshed && (
          <>
            <Button
              busy={isWorking && isPreview}
              disabled={isWorking && !isPreview}
              onClick={() => {
                begin(true);
              }}
            >
              Preview
            </Button>
            <Button
              variant="primary"
              busy={isWorking && !isPreview}
              disabled={isWorking && isPreview}
              onClick={() => {
                begin(false);
              }}
            >
              Refresh {countOf(chosen.length, "table")}
            </Button>
          </>
        )
      }
    >
      {!hasRefreshed && (
        <Loaded query={connected} loading="Looking for foreign keys…">
          {({ tables: others }) =>
            others.length > 0 && (
              <div className="space-y-2">
                <p>Foreign keys connect these tables too. Those that you tick change in the same transaction.</p>
                <Checklist
                  noun="connected tables"
                  items={others.map((name) => ({ name, detail: null }))}
                  selected={included}
                  onChange={setIncluded}
                />
              </div>
            )
          }
        </Loaded>
      )}
      {!hasRefreshed && keeping.length > 0 && (
        <label className="flex items-center gap-3">
          <Checkbox
            checked={deletesKept}
            onCheckedChange={(checked) => {
              setDeletesKept(checked === true);
            }}
          />
          Also delete the rows that {nameSome(keeping)} was told to keep, and that the upstream lacks.
        </label>
      )}
      <RequestError error={start.error} />
      {job && (
        <div className="rounded-lg border p-3">
          <JobCard job={job} source={source} />
        </div>
      )}
      {job?.status === "running" && <p className="text-[13px] text-muted">It goes on if you close this dialog.</p>}
    </Modal>
  );
}
