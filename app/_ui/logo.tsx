import Image from "next/image";
import type { ReactNode } from "react";

export function Logo(): ReactNode {
  return (
    <span className="flex items-center gap-2 text-base font-semibold tracking-tight">
      <Image src="/icon.svg" alt="" width={26} height={26} />
      Tidemark
    </span>
  );
}
