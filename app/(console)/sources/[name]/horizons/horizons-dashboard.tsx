"use client";

import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { sourcePath, useLive } from "@/app/_client/queries";
import { Notice, ProblemNotice } from "@/app/_ui/notice";
import { Loaded, StaleBanner } from "@/app/_ui/states";
import type { HorizonServer, HorizonsView } from "@/lib/domain/views/standby-view";
import { SourceFrame } from "../source-frame";
import { HolderTable } from "./holder-table";
import { HorizonChart } from "./horizon-chart";

/** Each reading connects to the user's servers. */
const POLL_MS = 3000;
const SERVERS: HorizonServer[] = ["primary", "standby"];

export function HorizonsDashboard({ name }: { name: string }): ReactNode {
  return <SourceFrame name={name}>{(source) => <Horizons source={source} />}</SourceFrame>;
}

function Horizons({ source }: { source: LiveSource }): ReactNode {
  const query = useLive<HorizonsView>(`${sourcePath(source.name)}/horizons`, POLL_MS);
  return (
    <>
      <StaleBanner query={query} />
      <Loaded query={query} loading="Asking the servers…">
        {({ holders, warnings }) => (
          <>
            {warnings.map((problem, index) => (
              <ProblemNotice key={index} level="warning" problem={problem} />
            ))}
            {holders
              .filter(({ merged }) => merged)
              .map(({ name, fix }) => (
                <Notice key={name} level="warning" title={`The two horizons of ${name} are merged.`}>
                  <p>
                    It sends feedback without a slot, so its primary keeps the dead rows of every table for as long as a
                    logical slot needs old catalog rows.
                  </p>
                  <p>{fix}</p>
                </Notice>
              ))}
            {SERVERS.map((server) => (
              <HolderTable
                key={server}
                server={server}
                holders={holders.filter((holder) => holder.server === server)}
              />
            ))}
          </>
        )}
      </Loaded>
      <HorizonChart source={source} />
    </>
  );
}
