"use client";

import { Columns3, Hammer, Lock, LockOpen, type LucideIcon, ServerCog } from "lucide-react";
import { usePathname, useRouter } from "next/navigation";
import { type ReactNode, useState } from "react";
import { sourcePath, useAction } from "@/app/_client/queries";
import { demoStuntAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { RequestError } from "@/app/_ui/request-error";
import type { DemoStunt } from "@/lib/domain/demo";

const STUNTS: { stunt: DemoStunt; label: string; icon: LucideIcon }[] = [
  { stunt: "damage", label: "Damage a table", icon: Hammer },
  { stunt: "lock", label: "Lock a table", icon: Lock },
  { stunt: "unlock", label: "Unlock the table", icon: LockOpen },
  { stunt: "alter", label: "Change a schema", icon: Columns3 },
  { stunt: "promote", label: "Promote the standby", icon: ServerCog },
];

/** Makes trouble in the demo's databases, and goes to the page on which it shows. */
export function DemoBar(): ReactNode {
  const router = useRouter();
  const pathname = usePathname();
  const action = useAction(demoStuntAction);
  const [isConfirming, setIsConfirming] = useState(false);
  const [isLocked, setIsLocked] = useState(false);
  const offered = STUNTS.filter(({ stunt }) => stunt !== (isLocked ? "lock" : "unlock"));

  function perform(stunt: DemoStunt): void {
    setIsConfirming(false);
    action.mutate(stunt, {
      onSuccess: ({ source }) => {
        if (stunt === "lock" || stunt === "unlock") setIsLocked(stunt === "lock");
        if (source !== null && pathname !== sourcePath(source)) router.push(sourcePath(source));
      },
    });
  }

  return (
    <aside aria-label="Demo" className="border-b bg-accent/5">
      <div className="mx-auto flex max-w-7xl flex-col gap-2 px-4 py-2.5 sm:px-6">
        <div className="flex flex-wrap items-center gap-2">
          <p className="mr-auto text-[13px] text-muted max-sm:w-full">
            <span className="font-semibold text-ink">Demo.</span> The databases are throw-away, so break something.
          </p>
          {offered.map(({ stunt, label, icon }, place) => (
            <Button
              // By place, so that the button keeps the focus when Lock turns into Unlock.
              key={place}
              small
              icon={icon}
              busy={action.isPending && action.variables === stunt}
              disabled={action.isPending && action.variables !== stunt}
              onClick={() => {
                if (stunt === "promote") setIsConfirming(true);
                else perform(stunt);
              }}
            >
              {label}
            </Button>
          ))}
        </div>
        <p role="status" className="text-[13px] empty:sr-only">
          {action.data?.message}
        </p>
        <RequestError error={action.error} />
      </div>
      {isConfirming && (
        <Modal
          alert
          title="Promote the demo’s standby?"
          description="It becomes a primary, as in a failover, and stays one until you start the demo again. The source that reads from it stops until you recover it."
          onClose={() => {
            setIsConfirming(false);
          }}
          actions={
            <Button
              variant="primary"
              onClick={() => {
                perform("promote");
              }}
            >
              Promote
            </Button>
          }
        />
      )}
    </aside>
  );
}
