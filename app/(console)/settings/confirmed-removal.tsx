"use client";

import { type ReactNode, useState } from "react";
import type { ActionResult } from "@/app/_client/protocol";
import { useAction } from "@/app/_client/queries";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { RequestError } from "@/app/_ui/request-error";

interface RemovalProps {
  verb: string;
  name: string;
  effect: string;
  action: (name: string) => Promise<ActionResult<unknown>>;
}

/** A button that says what it will do, and asks. */
export function ConfirmedRemoval({ verb, name, effect, action }: RemovalProps): ReactNode {
  const [isAsking, setAsking] = useState(false);
  const removal = useAction(action);
  return (
    <>
      <Button
        small
        aria-label={`${verb} ${name}`}
        onClick={() => {
          setAsking(true);
        }}
      >
        {verb}
      </Button>
      {isAsking && (
        <Modal
          alert
          title={`${verb} ${name}?`}
          description={effect}
          onClose={() => {
            setAsking(false);
            removal.reset();
          }}
          actions={
            <Button
              variant="danger"
              busy={removal.isPending || removal.isSuccess}
              onClick={() => {
                removal.mutate(name);
              }}
            >
              {verb}
            </Button>
          }
        >
          <RequestError error={removal.error} />
        </Modal>
      )}
    </>
  );
}
