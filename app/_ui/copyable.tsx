"use client";

import clsx from "clsx";
import { Check, Copy } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { Button } from "./button";

/** With a `label`, a long text scrolls within a box of that name. */
export function Copyable({ text, label }: { text: string; label?: string }): ReactNode {
  const code = useRef<HTMLElement>(null);
  const [copiedText, setCopiedText] = useState<string>();

  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(text);
      setCopiedText(text);
    } catch {
      // Over plain HTTP a page has no clipboard: leave the text selected for the user to copy.
      if (code.current) getSelection()?.selectAllChildren(code.current);
    }
  }

  const copied = copiedText === text;
  return (
    <div className="flex items-start gap-2 rounded-lg border bg-surface py-1 pr-1 pl-3">
      <code
        ref={code}
        {...(label && { tabIndex: 0, role: "group", "aria-label": label })}
        className={clsx(
          "min-w-0 flex-1 py-2 text-xs wrap-anywhere whitespace-pre-wrap text-ink",
          label && "max-h-72 overflow-y-auto",
        )}
      >
        {text}
      </code>
      <Button
        small
        variant="quiet"
        icon={copied ? Check : Copy}
        onClick={() => void copy()}
        onBlur={() => {
          setCopiedText(undefined);
        }}
      >
        {copied ? "Copied" : "Copy"}
      </Button>
    </div>
  );
}
