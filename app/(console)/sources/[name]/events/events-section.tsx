"use client";

import { User } from "lucide-react";
import { type ReactNode, useState } from "react";
import { sourcePath, useLive } from "@/app/_client/queries";
import { Button } from "@/app/_ui/button";
import { formatMoment } from "@/app/_ui/format";
import { Segmented } from "@/app/_ui/inputs";
import { LevelIcon } from "@/app/_ui/notice";
import { pageText } from "@/app/_ui/problem-text";
import { Section } from "@/app/_ui/section";
import { Empty, Loaded } from "@/app/_ui/states";
import type { EventListView, EventView } from "@/lib/domain/views/view";

const KINDS = { all: "All", requested: "By people", automatic: "By Tidemark", problems: "Problems" };
const POLL_MS = 800;

interface EventsSectionProps {
  name: string;
  /** Shows only this table's. */
  table?: string;
  isWholePage?: boolean;
}

export function EventsSection({ name, table, isWholePage }: EventsSectionProps): ReactNode {
  const perPage = isWholePage ? 50 : 8;
  const [kind, setKind] = useState<keyof typeof KINDS>("all");
  /** The last event of each newer page. */
  const [cursors, setCursors] = useState<number[]>([]);
  const before = cursors.at(-1);
  // One more than a page tells whether there is an older one.
  const search = new URLSearchParams({
    limit: String(perPage + 1),
    ...(table && { table }),
    ...(kind !== "all" && { kind }),
  });
  if (before !== undefined) search.set("before", String(before));
  const query = useLive<EventListView>(`${sourcePath(name)}/events?${search.toString()}`, POLL_MS);
  const fetched = query.data?.events ?? [];
  const olderCursor = fetched.length > perPage ? fetched[perPage - 1]?.id : undefined;

  return (
    <Section
      flush
      title="Events"
      description={isWholePage && "Who did what, and what Tidemark did by itself."}
      actions={
        <>
          {isWholePage && (
            <Segmented
              label="Show events"
              value={kind}
              options={KINDS}
              onChange={(chosen) => {
                setKind(chosen);
                setCursors([]);
              }}
            />
          )}
          {(before ?? olderCursor) !== undefined && (
            <>
              <Button
                small
                disabled={before === undefined}
                onClick={() => {
                  setCursors(cursors.slice(0, -1));
                }}
              >
                Newer
              </Button>
              <Button
                small
                disabled={olderCursor === undefined}
                onClick={() => {
                  if (olderCursor !== undefined && olderCursor !== before) setCursors([...cursors, olderCursor]);
                }}
              >
                Older
              </Button>
            </>
          )}
        </>
      }
    >
      <Loaded query={query} loading="Loading events…">
        {({ events }) =>
          events.length === 0 ? (
            <Empty>{kind === "all" ? "Nothing has happened yet." : "There is no such event."}</Empty>
          ) : (
            <ol>
              {events.slice(0, perPage).map((event) => (
                <EventRow key={event.id} event={event} />
              ))}
            </ol>
          )
        }
      </Loaded>
    </Section>
  );
}

function EventRow({ event: { level, at, table, message, actor } }: { event: EventView }): ReactNode {
  return (
    <li className="flex gap-2.5 border-t px-4 py-2 text-[13px] leading-5">
      <LevelIcon level={level} />
      <div className="flex min-w-0 flex-1 justify-between gap-x-4 max-sm:flex-col">
        <p className="wrap-anywhere">
          {table !== null && !message.includes(table) && <span className="font-medium">{table}: </span>}
          {pageText(message)}
        </p>
        <p className="flex shrink-0 items-start gap-3 text-muted">
          {actor ? (
            <span className="flex max-w-40 items-center gap-1 font-medium text-ink">
              <User role="img" aria-label="Requested by" className="size-3.5 shrink-0" />
              <span className="truncate">{actor}</span>
            </span>
          ) : (
            "Tidemark"
          )}
          <time dateTime={at} className="tabular-nums">
            {formatMoment(at)}
          </time>
        </p>
      </div>
    </li>
  );
}
