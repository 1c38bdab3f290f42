import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { problemOf } from "@/app/_client/api";
import { Button } from "@/app/_ui/button";
import { Copyable } from "@/app/_ui/copyable";
import { Choices, type Explained } from "@/app/_ui/inputs";
import { Notice } from "@/app/_ui/notice";
import type { WayBackView } from "@/lib/domain/views/move-view";

interface WayBackChoiceProps {
  check: UseQueryResult<WayBackView>;
  goesBack: boolean;
  isWanted: boolean;
  onChange: (isWanted: boolean) => void;
}

export function wayBackOptions(goesBack: boolean): Record<"keep" | "none", Explained> {
  const left = goesBack ? "new" : "old";
  return {
    keep: {
      title: goesBack ? "Keep the new database current" : "Keep a way back",
      effect: `A reverse source carries every write to the ${left} database, so that you can ${goesBack ? "cut over again" : "go back"}.`,
    },
    none: {
      title: goesBack ? "Leave the new database behind" : "No way back",
      effect: `The ${left} database gets none of the later writes.`,
    },
  };
}

export function WayBackChoice({ check, goesBack, isWanted, onChange }: WayBackChoiceProps): ReactNode {
  // To somebody who is going back, "no way back" would say that they cannot.
  const subject = goesBack ? "the new database can be kept current afterwards" : "there can be a way back";
  const refusal = goesBack ? "The new database cannot be kept current afterwards." : "There can be no way back yet.";
  if (check.isPending) return <Notice level="info" title={`Checking whether ${subject}…`} />;
  if (check.data?.available)
    return (
      <Choices
        label="Afterwards"
        setting="reverse"
        value={isWanted ? "keep" : "none"}
        options={wayBackOptions(goesBack)}
        onChange={(choice) => {
          onChange(choice === "keep");
        }}
      />
    );
  return (
    <Notice level="warning" title={check.error ? `Could not check whether ${subject}.` : refusal}>
      {check.error && <p>{problemOf(check.error).message}</p>}
      {check.data?.obstacles.map(({ message, sql }) => (
        <div key={message} className="space-y-1">
          <p>{message}</p>
          {sql && <Copyable text={sql} />}
        </div>
      ))}
      <p>
        {check.data?.obstacles.some(({ sql }) => sql) && "SQL is for the destination, unless it says otherwise. "}
        You can {goesBack ? "go back" : "cut over"} all the same.
      </p>
      <Button small className="text-ink" busy={check.isFetching} onClick={() => void check.refetch()}>
        Check again
      </Button>
    </Notice>
  );
}
