"use client";

import { ChevronRight, RefreshCw } from "lucide-react";
import { useRouter } from "next/navigation";
import { Collapsible } from "radix-ui";
import { type ReactNode, useEffect, useState } from "react";
import { sourcePath, useAction, useLookup } from "@/app/_client/queries";
import { createSourceAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Copyable } from "@/app/_ui/copyable";
import { countOf } from "@/app/_ui/format";
import { LevelIcon, Notice, RequestError } from "@/app/_ui/notice";
import { Loading } from "@/app/_ui/states";
import type { DefinitionInput } from "@/lib/domain/definition";
import type { PreflightCheck, PreflightView } from "@/lib/domain/view";

/** A preflight connects to both servers, so it waits for a pause in the typing and ticking. */
const SETTLE_MS = 400;

/** Give it a `key` that changes with the definition: all of its state is about one definition. */
export function ReviewStep({ definition }: { definition: DefinitionInput }): ReactNode {
  const router = useRouter();
  const preflight = useLookup<PreflightView>(useHasSettled() ? "/preflight" : null, definition);
  const creation = useAction(createSourceAction);
  const checks = preflight.isError ? undefined : preflight.data?.checks;
  const errorCount = checks?.filter(({ level }) => level === "error").length;

  function create(): void {
    creation.mutate(definition, {
      onSuccess: ({ name }) => {
        router.push(sourcePath(name));
      },
    });
  }

  return (
    <div className="space-y-3">
      {preflight.isPending && <Loading>Checking both servers…</Loading>}
      {checks && <Checks checks={checks} />}
      <RequestError error={preflight.error ?? creation.error} />
      <div className="flex flex-wrap items-center justify-end gap-2 border-t pt-4">
        <p role="status" className="mr-auto text-[13px] text-muted">
          {errorCount === 0 && "Ready. The copy starts at once."}
          {!!errorCount && `Fix ${countOf(errorCount, "error")}, then check again.`}
        </p>
        <Button
          icon={RefreshCw}
          busy={preflight.isFetching || preflight.isPending}
          onClick={() => {
            creation.reset();
            void preflight.refetch();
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
    </div>
  );
}

function useHasSettled(): boolean {
  const [hasSettled, setHasSettled] = useState(false);
  useEffect(() => {
    const timer = setTimeout(setHasSettled, SETTLE_MS, true);
    return () => {
      clearTimeout(timer);
    };
  }, []);
  return hasSettled;
}

function Checks({ checks }: { checks: PreflightCheck[] }): ReactNode {
  const passed = checks.filter(({ level }) => level === "ok");
  return (
    <>
      {checks
        .filter(({ level }) => level !== "ok")
        .map(({ level, message, fix, fix_on }, index) => (
          <Notice key={index} level={level} title={message}>
            {fix && fix_on ? (
              <>
                <p>Run on the {fix_on}:</p>
                <Copyable text={fix} />
              </>
            ) : (
              fix
            )}
          </Notice>
        ))}
      {passed.length > 0 && (
        <Collapsible.Root>
          <Collapsible.Trigger className="group flex items-center gap-1 rounded py-1 font-medium text-good">
            <ChevronRight aria-hidden className="size-4 group-data-[state=open]:rotate-90" />
            {countOf(passed.length, "check")} passed
          </Collapsible.Trigger>
          <Collapsible.Content asChild>
            <ul className="space-y-1.5 pt-1.5 text-[13px] leading-5 wrap-anywhere">
              {passed.map(({ message }, index) => (
                <li key={index} className="flex gap-2">
                  <LevelIcon level="ok" />
                  {message}
                </li>
              ))}
            </ul>
          </Collapsible.Content>
        </Collapsible.Root>
      )}
    </>
  );
}
