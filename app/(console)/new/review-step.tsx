"use client";

import { Download, RefreshCw } from "lucide-react";
import { useRouter } from "next/navigation";
import type { ReactNode } from "react";
import { DASHBOARD } from "@/app/_client/api";
import { sourcePath, useAction, useLookup } from "@/app/_client/queries";
import { createSourceAction } from "@/app/_server/source-actions";
import { Button, buttonClass } from "@/app/_ui/button";
import { Copyable } from "@/app/_ui/copyable";
import { Disclosure } from "@/app/_ui/disclosure";
import { countOf } from "@/app/_ui/format";
import { LevelIcon, Notice, type Level } from "@/app/_ui/notice";
import { pageText } from "@/app/_ui/problem-text";
import { RequestError } from "@/app/_ui/request-error";
import { Section } from "@/app/_ui/section";
import { Loaded } from "@/app/_ui/states";
import type { PlanView } from "@/lib/domain/views/dashboard-view";
import type { DefinitionInput } from "@/lib/domain/source/definition";
import type { PreflightCheck, PreflightView } from "@/lib/domain/views/view";
import { type Endpoints, fixScript } from "./fix-script";
import { PlanSections } from "./plan-sections";

interface ReviewStepProps {
  definition: DefinitionInput;
  servers: Endpoints;
  back: ReactNode;
  onExclude: (patterns: string[]) => void;
  onCreated: () => void;
}

export function ReviewStep({ definition, servers, back, onExclude, onCreated }: ReviewStepProps): ReactNode {
  const router = useRouter();
  const preflight = useLookup<PreflightView>("/preflight", definition);
  const plan = useLookup<PlanView>(`${DASHBOARD}/plan`, definition);
  const creation = useAction(createSourceAction);
  const failure = creation.error ?? (preflight.data && preflight.error) ?? (plan.data && plan.error);
  const errorCount = preflight.isError
    ? undefined
    : preflight.data?.checks.filter(({ level }) => level === "error").length;

  function describeReadiness(): string | null {
    if (preflight.isFetching) return "Checking…";
    if (errorCount) return `Fix ${countOf(errorCount, "error")}, then check again.`;
    if (creation.isError || errorCount === undefined) return null;
    return preflight.data?.checks.some(deletesRows)
      ? "Ready. The copy starts at once, and deletes the rows that the upstream lacks."
      : "Ready. The copy starts at once.";
  }

  function create(): void {
    creation.mutate(definition, {
      onSuccess: ({ name }) => {
        onCreated();
        router.push(sourcePath(name));
      },
      // What the checks said no longer holds.
      onError: () => void preflight.refetch(),
    });
  }

  return (
    <>
      <Section title="Preflight">
        <Loaded query={preflight} loading="Checking both servers…">
          {({ checks }) => <Checks checks={checks} servers={servers} onExclude={onExclude} />}
        </Loaded>
      </Section>
      <Loaded query={plan} loading="Reading what would be copied…">
        {(plan) => <PlanSections plan={plan} hasOwnPublication={Boolean(definition.publication)} />}
      </Loaded>
      <div className="sticky bottom-0 flex flex-wrap items-center gap-2 border-t bg-page py-3">
        {failure && (
          <div role="group" aria-label="Why it failed" tabIndex={0} className="max-h-[40vh] w-full overflow-y-auto">
            <RequestError error={failure} />
          </div>
        )}
        {back}
        <p role="status" className="mr-1 ml-auto text-[13px] text-muted max-sm:order-first max-sm:w-full">
          {describeReadiness()}
        </p>
        <Button
          icon={RefreshCw}
          busy={preflight.isFetching}
          onClick={() => {
            creation.reset();
            void preflight.refetch();
            void plan.refetch();
          }}
        >
          Check again
        </Button>
        <Button
          variant="primary"
          disabled={errorCount !== 0}
          busy={creation.isPending || creation.isSuccess}
          onClick={create}
        >
          Create source
        </Button>
      </div>
    </>
  );
}

/** Merge is chosen, and the destination has rows. */
function deletesRows({ code, notable }: PreflightCheck): boolean {
  return code === "existing_rows" && notable === true;
}

function levelOf(check: PreflightCheck): Level {
  if (deletesRows(check)) return "warning";
  return check.level === "ok" ? "info" : check.level;
}

function Checks({
  checks,
  servers,
  onExclude,
}: { checks: PreflightCheck[] } & Pick<ReviewStepProps, "servers" | "onExclude">): ReactNode {
  const passed = checks.filter(({ level }) => level === "ok");
  const script = fixScript(checks, servers);
  return (
    <div className="space-y-2.5">
      {checks
        .filter(({ level, notable }) => level !== "ok" || notable)
        .map((check) => ({ ...check, level: levelOf(check) }))
        .map(({ level, message, fix, fix_on, exclude }, index) => (
          <Notice key={index} level={level} title={pageText(message)}>
            {fix && fix_on ? (
              <>
                <p>Run on the {fix_on}:</p>
                <Copyable label={`Fix ${String(index + 1)}`} text={fix} />
              </>
            ) : (
              fix
            )}
            {exclude && (
              <div className="mt-2">
                <Button
                  small
                  onClick={() => {
                    onExclude(exclude);
                  }}
                >
                  Exclude {countOf(exclude.length, "schema")}
                </Button>
              </div>
            )}
          </Notice>
        ))}
      {script && (
        <Disclosure title="One script with every fix, for your DBA">
          <Copyable label="Script with every fix" text={script} />
          <a
            download="tidemark-fixes.sql"
            href={`data:application/sql;charset=utf-8,${encodeURIComponent(script)}`}
            className={buttonClass("secondary", true)}
          >
            <Download aria-hidden className="size-4" />
            Download the script
          </a>
        </Disclosure>
      )}
      {passed.length > 0 && (
        <Disclosure title={<span className="text-good">{countOf(passed.length, "check")} passed</span>}>
          <ul className="space-y-1.5 text-[13px] leading-5 wrap-anywhere">
            {passed.map(({ message }, index) => (
              <li key={index} className="flex gap-2">
                <LevelIcon level="ok" />
                {message}
              </li>
            ))}
          </ul>
        </Disclosure>
      )}
    </div>
  );
}
