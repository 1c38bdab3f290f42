"use client";

import clsx from "clsx";
import { Waves } from "lucide-react";
import Link from "next/link";
import type { ReactNode } from "react";
import { sourcePath, useLive } from "@/app/_client/queries";
import { StatusBadge } from "@/app/_ui/badge";
import { buttonClass } from "@/app/_ui/button";
import { LevelIcon, Notice } from "@/app/_ui/notice";
import { CARD_CLASS } from "@/app/_ui/section";
import { Loaded, StaleBanner } from "@/app/_ui/states";
import type { DeletionView, SourceView } from "@/lib/domain/view";
import { useLastDeletion } from "./deletion";
import { LagFigure, RetainedWalFigure, Route, SnapshotFigure } from "./figures";
import { findingsOf } from "./health";

export function SourceList(): ReactNode {
  const query = useLive<SourceView[]>("/sources");
  const deletion = useLastDeletion();
  return (
    <>
      <StaleBanner query={query} />
      {deletion && !query.data?.some(({ name }) => name === deletion.deleted) && <DeletionNotice deletion={deletion} />}
      <Loaded query={query} loading="Loading sources…">
        {(sources) =>
          sources.length === 0 ? (
            <NoSources />
          ) : (
            <ul className="space-y-3">
              {sources.map((source) => (
                <SourceCard key={source.id} source={source} />
              ))}
            </ul>
          )
        }
      </Loaded>
    </>
  );
}

function SourceCard({ source }: { source: SourceView }): ReactNode {
  const [worst, ...others] = findingsOf(source);
  return (
    <li className={clsx(CARD_CLASS, "relative hover:border-edge")}>
      <div className="grid items-center gap-4 p-4 lg:grid-cols-[2fr_3fr]">
        <div className="min-w-0 space-y-1">
          <div className="flex flex-wrap items-center gap-x-2.5">
            <h2 className="text-base font-semibold wrap-anywhere">
              <Link href={sourcePath(source.name)} className="after:absolute after:inset-0">
                {source.name}
              </Link>
            </h2>
            <StatusBadge status={source.status} />
          </div>
          <Route source={source} />
        </div>
        <dl className="grid grid-cols-2 gap-4 sm:grid-cols-3">
          <LagFigure source={source} />
          <SnapshotFigure source={source} />
          <RetainedWalFigure source={source} />
        </dl>
      </div>
      {worst && (
        <p className="flex gap-2 border-t px-4 py-2.5 text-[13px] leading-5">
          <LevelIcon level={worst.level} />
          <span className="wrap-anywhere">
            {worst.problem.message}
            {others.length > 0 && <span className="text-muted"> And {others.length} more.</span>}
          </span>
        </p>
      )}
    </li>
  );
}

function NoSources(): ReactNode {
  return (
    <div className={clsx(CARD_CLASS, "flex flex-col items-center gap-2 px-4 py-16 text-center")}>
      <Waves aria-hidden className="size-8 text-accent" />
      <h2 className="text-base font-semibold">No sources yet</h2>
      <p className="mb-3 max-w-sm text-muted">
        A source copies tables from one PostgreSQL database to another, and then keeps them current. You need a
        connection string for each side.
      </p>
      <Link href="/new" className={buttonClass("secondary")}>
        Create the first source
      </Link>
    </div>
  );
}

function DeletionNotice({ deletion: { deleted, left } }: { deletion: DeletionView }): ReactNode {
  return (
    <div role="status">
      {left.length === 0 ? (
        <Notice level="ok" title={`Deleted ${deleted}. Its tables stay in the destination.`} />
      ) : (
        <Notice level="warning" title={`Deleted ${deleted}, but these are left for you to remove:`}>
          {left.join("\n")}
        </Notice>
      )}
    </div>
  );
}
