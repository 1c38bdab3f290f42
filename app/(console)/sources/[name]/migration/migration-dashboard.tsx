"use client";

import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { migrationPath, useLive } from "@/app/_client/queries";
import { Loaded } from "@/app/_ui/states";
import type { MigrationView } from "@/lib/domain/views/view";
import { SourceFrame } from "../source-frame";
import { CutoverSection } from "./cutover-section";
import { MoveSection } from "./move-section";
import { VerifySection } from "./verify-section";

export function MigrationDashboard({ name }: { name: string }): ReactNode {
  return <SourceFrame name={name}>{(source) => <Migration source={source} />}</SourceFrame>;
}

function Migration({ source }: { source: LiveSource }): ReactNode {
  const query = useLive<MigrationView>(migrationPath(source.name));
  return (
    <Loaded query={query} loading="Loading…">
      {(migration) => (
        <>
          <MoveSection name={source.name} move={migration.move} />
          <VerifySection source={source} migration={migration} />
          <CutoverSection source={source} migration={migration} />
        </>
      )}
    </Loaded>
  );
}
