"use client";

import { createContext, type ReactNode, use, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { AdminOnly } from "@/app/_client/viewer";
import { Button, type ButtonProps } from "@/app/_ui/button";
import type { SavedRows } from "@/lib/domain/source/saved-rows";
import { RefreshDialog } from "./_jobs/refresh-dialog";
import { AddTablesDialog } from "./_tables/add-tables-dialog";
import { RemoveTablesDialog } from "./_tables/remove-tables-dialog";
import { DeleteDialog } from "./delete-dialog";
import { DiscardDialog } from "./discard-dialog";
import { FinishDialog } from "./migration/finish-dialog";
import { RecoverDialog } from "./recover-dialog";

type Question =
  | { kind: "add" | "recover" | "delete" | "finish" }
  | { kind: "refresh" | "remove"; tables: string[] }
  | { kind: "discard"; saved: SavedRows[] };

const AskContext = createContext<(question: Question) => void>(() => undefined);

/** Holds the open dialog, which must outlast the row or notice that opened it: a repair removes those. */
export function SourceDialogs({ source, children }: { source: LiveSource; children: ReactNode }): ReactNode {
  const [question, setQuestion] = useState<Question | null>(null);
  const shared = {
    source,
    onClose: () => {
      setQuestion(null);
    },
  };
  return (
    <AskContext value={setQuestion}>
      {children}
      {question?.kind === "add" && <AddTablesDialog {...shared} />}
      {question?.kind === "recover" && <RecoverDialog {...shared} />}
      {question?.kind === "delete" && <DeleteDialog {...shared} />}
      {question?.kind === "finish" && <FinishDialog {...shared} />}
      {question?.kind === "discard" && <DiscardDialog {...shared} saved={question.saved} />}
      {question?.kind === "refresh" && <RefreshDialog {...shared} tables={question.tables} />}
      {question?.kind === "remove" && <RemoveTablesDialog {...shared} tables={question.tables} />}
    </AskContext>
  );
}

interface AskButtonProps extends Omit<ButtonProps, "onClick"> {
  question: Question;
}

/** A read-only viewer is not offered it. */
export function AskButton({ question, ...button }: AskButtonProps): ReactNode {
  const ask = use(AskContext);
  return (
    <AdminOnly>
      <Button
        {...button}
        onClick={() => {
          ask(question);
        }}
      />
    </AdminOnly>
  );
}
