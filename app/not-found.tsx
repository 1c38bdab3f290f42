import type { ReactNode } from "react";
import { DeadEnd } from "./_ui/dead-end";

export default function NotFound(): ReactNode {
  return (
    <main>
      <DeadEnd title="No such page">Check the address, or start from the list of sources.</DeadEnd>
    </main>
  );
}
