"use client";

import Link from "next/link";
import { usePathname } from "next/navigation";
import type { ReactNode } from "react";
import { sourcePath } from "@/app/_client/queries";

const TABS = {
  Overview: "",
  Events: "/events",
  Sequences: "/sequences",
  Horizons: "/horizons",
  "Verify and cutover": "/migration",
  Settings: "/settings",
};

export function SourceTabs({ name }: { name: string }): ReactNode {
  const pathname = usePathname();
  return (
    <nav aria-label="Pages of this source" className="flex flex-wrap gap-x-1 border-b">
      {Object.entries(TABS).map(([title, suffix]) => (
        <Link
          key={title}
          href={sourcePath(name) + suffix}
          prefetch={false}
          aria-current={pathname === sourcePath(name) + suffix ? "page" : undefined}
          className="-mb-px border-b-2 border-transparent px-2 py-2 font-medium text-muted hover:text-ink aria-[current=page]:border-accent aria-[current=page]:text-ink sm:px-3"
        >
          {title}
        </Link>
      ))}
    </nav>
  );
}
