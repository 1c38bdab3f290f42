"use client";

import { Popover } from "radix-ui";
import type { ReactElement, ReactNode } from "react";

export function PopoverPanel({
  trigger,
  label,
  children,
}: {
  trigger: ReactElement;
  label: string;
  children: ReactNode;
}): ReactNode {
  return (
    <Popover.Root>
      <Popover.Trigger asChild>{trigger}</Popover.Trigger>
      <Popover.Portal>
        <Popover.Content
          aria-label={label}
          sideOffset={6}
          collisionPadding={12}
          className="z-20 max-h-(--radix-popover-content-available-height) w-[min(28rem,100vw-1.5rem)] space-y-2 overflow-y-auto rounded-xl border bg-surface p-3 shadow-xl outline-none"
        >
          {children}
        </Popover.Content>
      </Popover.Portal>
    </Popover.Root>
  );
}
