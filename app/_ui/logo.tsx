import Image from "next/image";
import type { ReactNode } from "react";

/** `compact` leaves only the icon on a narrow screen. */
export function Logo({ compact }: { compact?: boolean }): ReactNode {
  return (
    <span className="flex items-center gap-2 text-base font-semibold tracking-tight">
      <Image src="/icon.svg" alt="" width={26} height={26} />
      <span className={compact ? "max-sm:sr-only" : undefined}>Tidemark</span>
    </span>
  );
}
