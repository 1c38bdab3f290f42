"use client";

import { type ReactNode, useState } from "react";
import { sourcePath, useLive } from "@/app/_client/queries";
import { Button } from "@/app/_ui/button";
import { formatMoment } from "@/app/_ui/format";
import { LevelIcon } from "@/app/_ui/notice";
import { Section } from "@/app/_ui/section";
import { Empty, Loaded } from "@/app/_ui/states";
import type { EventListView, EventView } from "@/lib/domain/view";

const EVENTS_PER_PAGE = 8;

export function EventsSection({ name }: { name: string }): ReactNode {
  /** The last event of each newer page. */
  const [cursors, setCursors] = useState<number[]>([]);
  const before = cursors.at(-1);
  // One more than a page tells whether there is an older one.
  const search = new URLSearchParams({ limit: String(EVENTS_PER_PAGE + 1) });
  if (before !== undefined) search.set("before", String(before));
  const query = useLive<EventListView>(`${sourcePath(name)}/events?${search.toString()}`);
  const fetched = query.data?.events ?? [];
  const olderCursor = fetched.length > EVENTS_PER_PAGE ? fetched[EVENTS_PER_PAGE - 1]?.id : undefined;

  return (
    <Section
      flush
      title="Events"
      actions={
        (before ?? olderCursor) !== undefined && (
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
        )
      }
    >
      <Loaded query={query} loading="Loading events…">
        {({ events }) =>
          events.length === 0 ? (
            <Empty>Nothing has happened yet.</Empty>
          ) : (
            <ol>
              {events.slice(0, EVENTS_PER_PAGE).map((event) => (
                <EventRow key={event.id} event={event} />
              ))}
            </ol>
          )
        }
      </Loaded>
    </Section>
  );
}

function EventRow({ event: { level, at, table, message } }: { event: EventView }): ReactNode {
  return (
    <li className="flex gap-2.5 border-t px-4 py-2 text-[13px] leading-5">
      <LevelIcon level={level} />
      <div className="flex min-w-0 flex-1 justify-between gap-x-4 max-sm:flex-col">
        <p className="wrap-anywhere">
          {table !== null && !message.includes(table) && <span className="font-medium">{table}: </span>}
          {message}
        </p>
        <time dateTime={at} className="shrink-0 text-muted tabular-nums">
          {formatMoment(at)}
        </time>
      </div>
    </li>
  );
}
