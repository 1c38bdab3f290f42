import { LifeBuoy, RefreshCw } from "lucide-react";
import Link from "next/link";
import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { rulesPath, sourcePath, tablePath } from "@/app/_client/queries";
import { AdminOnly } from "@/app/_client/viewer";
import { buttonClass } from "@/app/_ui/button";
import { formatBytes } from "@/app/_ui/format";
import { Notice } from "@/app/_ui/notice";
import { type Finding, findingsOf } from "../../_sources/health";
import { Leftovers } from "../../_sources/leftovers";
import { SchemaApprovals } from "./_tables/schema-approvals";
import { AskButton } from "./source-dialogs";

/** What is wrong, why, and the button that mends it. The page of one `table` leaves out other tables' problems. */
export function ProblemsSection({ source, table }: { source: LiveSource; table?: string }): ReactNode {
  const { name, definition, tables } = source;
  return (
    <section aria-label="Problems" className="space-y-2 empty:hidden">
      {source.status === "paused" && (
        <Notice level="info" title="Paused: no changes reach the destination.">
          The upstream keeps its WAL for this source until you resume or delete it, so watch the upstream’s disk.
          {source.upstream.wal_bytes_max !== null &&
            ` Past ${formatBytes(source.upstream.wal_bytes_max)} the source gives up its slot, unless it keeps an archive under the automatic limit.`}
          {source.upstream.is_physical_replica &&
            definition.horizon_guard === "ephemeral" &&
            " Its horizon guard is gone meanwhile, so a vacuum of the primary’s catalogs can cost it a new copy."}
        </Notice>
      )}
      {findingsOf(source)
        .filter(({ about }) => table === undefined || !about)
        .map((finding, index) => (
          <Notice
            key={index}
            level={finding.level}
            title={finding.problem.message}
            actions={<Remedies name={name} {...finding} />}
          >
            {finding.remedy === "saved_rows"
              ? "They stay in the destination until you discard them."
              : finding.problem.hint}
          </Notice>
        ))}
      {definition.schema_changes === "hold" && tables.stopped.count > 0 && (
        <SchemaApprovals name={name} table={table} />
      )}
      {table === undefined && <Leftovers source={name} />}
    </section>
  );
}

function Remedies({ name, about, remedy, problem }: Finding & { name: string }): ReactNode {
  const table = typeof about === "object" ? about.table : undefined;
  return (
    <>
      {about && (
        <Link
          href={table ? tablePath(name, table) : `${sourcePath(name)}#tables`}
          prefetch={false}
          className={buttonClass("secondary", true)}
        >
          {table ? "Open the table" : "Show the tables"}
        </Link>
      )}
      {table && problem.code === "invalid_rule" && (
        <Link href={rulesPath(name, table)} prefetch={false} className={buttonClass("primary", true)}>
          Open the rule
        </Link>
      )}
      {remedy === "refresh" && table && (
        <AskButton small variant="primary" icon={RefreshCw} question={{ kind: "refresh", tables: [table] }}>
          Refresh it
        </AskButton>
      )}
      {remedy === "recover" && (
        <AskButton small variant="primary" icon={LifeBuoy} question={{ kind: "recover" }}>
          Recover…
        </AskButton>
      )}
      {remedy === "saved_rows" && (
        <Link href={`${sourcePath(name)}#saved-rows`} prefetch={false} className={buttonClass("secondary", true)}>
          Show the saved rows
        </Link>
      )}
      {remedy === "connections" && (
        <AdminOnly>
          <Link href={`${sourcePath(name)}/settings`} prefetch={false} className={buttonClass("primary", true)}>
            Change the connection
          </Link>
        </AdminOnly>
      )}
    </>
  );
}
