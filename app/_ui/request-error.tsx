"use client";

import { useEffect, useRef, type ReactNode } from "react";
import { ActionError, problemOf } from "@/app/_client/api";
import { ProblemNotice } from "./notice";
import { describeFault, faultsOf } from "./problem-text";

/** What a failed request says of one of its fields, whose unit is `unit` of the API's. */
export function errorAt(error: Error | null, field: string, unit?: number): string | undefined {
  const fault = error && faultsOf(problemOf(error)).find((one) => one.field === field);
  return fault ? describeFault(fault, unit) : undefined;
}

interface RequestErrorProps {
  error: Error | null;
  /** The fields that show their own errors, through `errorAt`. */
  fields?: readonly string[];
}

/** Why a request has failed, if it has. The failure of what the user has just pressed comes into view. */
export function RequestError({ error, fields = [] }: RequestErrorProps): ReactNode {
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (error instanceof ActionError) box.current?.scrollIntoView({ block: "nearest" });
  }, [error]);
  if (!error) return null;
  const problem = problemOf(error);
  const faults = faultsOf(problem);
  if (faults.length > 0 && faults.every(({ field }) => fields.includes(field))) return null;
  return (
    // The margin clears a form's bar of buttons.
    <div ref={box} role="alert" className="scroll-my-24">
      <ProblemNotice level="error" problem={problem} />
    </div>
  );
}
