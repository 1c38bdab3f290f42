"use client";

import Link from "next/link";
import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { migrationPath, rulesPath, useLive } from "@/app/_client/queries";
import { buttonClass } from "@/app/_ui/button";
import { Notice } from "@/app/_ui/notice";
import { Loaded } from "@/app/_ui/states";
import { hasRules } from "@/lib/domain/source/rules";
import type { MigrationView } from "@/lib/domain/views/view";
import { SourceFrame } from "../source-frame";
import { CutoverSection } from "./cutover-section";
import { MoveSection } from "./move-section";
import { VerifySection } from "./verify-section";

export function MigrationDashboard({ name }: { name: string }): ReactNode {
  return <SourceFrame name={name}>{(source) => <Migration source={source} />}</SourceFrame>;
}

function RulesNotice({ name }: { name: string }): ReactNode {
  return (
    <Notice
      level="info"
      title="This source has rules, and so cannot be cut over."
      actions={
        <Link href={rulesPath(name)} prefetch={false} className={buttonClass("secondary", true)}>
          Show the rules
        </Link>
      }
    >
      Its destination is not the database that your application knows. To move that, remove the rules for tables and the
      names for schemas, or make another source. Verify compares the rows through the rules.
    </Notice>
  );
}

function Migration({ source }: { source: LiveSource }): ReactNode {
  const query = useLive<MigrationView>(migrationPath(source.name));
  const isRuled = hasRules(source.definition);
  return (
    <Loaded query={query} loading="Loading…">
      {(migration) => (
        <>
          {isRuled && <RulesNotice name={source.name} />}
          {(!isRuled || migration.move.sources.length > 1) && <MoveSection name={source.name} move={migration.move} />}
          <VerifySection source={source} migration={migration} />
          {(!isRuled || migration.cutover) && <CutoverSection source={source} migration={migration} />}
        </>
      )}
    </Loaded>
  );
}
