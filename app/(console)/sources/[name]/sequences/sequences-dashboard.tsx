"use client";

import { type ReactNode, useState } from "react";
import { sourcePath, useLive } from "@/app/_client/queries";
import { Copyable } from "@/app/_ui/copyable";
import { formatCount } from "@/app/_ui/format";
import { SearchField } from "@/app/_ui/inputs";
import { Notice } from "@/app/_ui/notice";
import { Section } from "@/app/_ui/section";
import { Empty, Loaded, StaleBanner } from "@/app/_ui/states";
import type { SequencesView } from "@/lib/domain/views/sequence-view";
import { SourceFrame } from "../source-frame";
import { SequenceTable } from "./sequence-table";

const SHOWN_MAX = 200;
/** Each read connects to the destination. */
const POLL_MS = 2000;

export function SequencesDashboard({ name }: { name: string }): ReactNode {
  return <SourceFrame name={name}>{() => <SequencesSection name={name} />}</SourceFrame>;
}

function SequencesSection({ name }: { name: string }): ReactNode {
  const [search, setSearch] = useState("");
  const parameters = new URLSearchParams({ search: search.trim(), limit: String(SHOWN_MAX) });
  const query = useLive<SequencesView>(`${sourcePath(name)}/sequences?${parameters.toString()}`, POLL_MS);
  return (
    <>
      <StaleBanner query={query} />
      {query.data?.mode === "locked" && !query.data.released && (
        <Notice level="info" title="The destination’s sequences give no values until cutover.">
          To fail over without Tidemark, run this in the destination once the upstream takes no more writes. It moves
          each sequence past the numbers in its columns, and releases it.
          <Copyable text={`SELECT tidemark.release_sequences('${name}');`} />
        </Notice>
      )}
      <Section
        flush
        title="Sequences"
        description="Their positions in the destination."
        actions={<SearchField label="Search sequences" value={search} onChange={setSearch} />}
      >
        <Loaded query={query} loading="Reading the destination…">
          {({ mode, sequences, total }) => (
            <>
              {total === 0 ? <Empty>{whyEmpty(mode, search)}</Empty> : <SequenceTable sequences={sequences} />}
              {total > sequences.length && (
                <p className="border-t px-4 py-2.5 text-[13px] text-muted">
                  The first {formatCount(sequences.length)} of {formatCount(total)}. Search to find the others.
                </p>
              )}
            </>
          )}
        </Loaded>
      </Section>
    </>
  );
}

function whyEmpty(mode: SequencesView["mode"], search: string): string {
  if (mode === "off") return "This source does not follow sequences: its setting “sequences” is off.";
  return search.trim() ? "No sequence matches." : "No sequence is followed yet. A table’s appear once it is copied.";
}
