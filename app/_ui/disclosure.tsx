"use client";

import { ChevronRight } from "lucide-react";
import { Collapsible } from "radix-ui";
import type { ReactNode } from "react";

/** Content that stays folded away until it is wanted. */
export function Disclosure({ title, children }: { title: ReactNode; children: ReactNode }): ReactNode {
  return (
    <Collapsible.Root>
      <Collapsible.Trigger className="group flex items-start gap-1 rounded py-1 text-left font-medium hover:text-accent">
        <ChevronRight aria-hidden className="mt-0.5 size-4 shrink-0 text-muted group-data-[state=open]:rotate-90" />
        {title}
      </Collapsible.Trigger>
      <Collapsible.Content className="space-y-3 pt-1.5">{children}</Collapsible.Content>
    </Collapsible.Root>
  );
}
