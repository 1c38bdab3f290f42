"use client";

import type { ReactNode } from "react";
import { Button } from "./_ui/button";
import { DeadEnd } from "./_ui/dead-end";

function reload(): void {
  location.reload();
}

export default function PageError(): ReactNode {
  return (
    <main>
      <DeadEnd
        title="This page has failed"
        action={
          <Button variant="primary" onClick={reload}>
            Reload
          </Button>
        }
      >
        Replication does not depend on it. If it fails again, look for the cause in Tidemark’s log and the browser’s
        console.
      </DeadEnd>
    </main>
  );
}
