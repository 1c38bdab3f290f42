"use client";

import clsx from "clsx";
import { AlertDialog, Dialog } from "radix-ui";
import { type ReactNode, useState } from "react";
import { Button } from "./button";

interface ModalProps {
  title: string;
  description: ReactNode;
  /** For a question about something destructive. */
  alert?: boolean;
  /** For a long form: it is wider. */
  editor?: boolean;
  /** What it shows cannot be had again, so only its button closes it, and not Escape. */
  isShownOnce?: boolean;
  closeLabel?: string;
  actions: ReactNode;
  onClose: () => void;
  children?: ReactNode;
}

function ignore(event: Event): void {
  event.preventDefault();
}

/** Open for as long as it is rendered, so that its state starts afresh each time. A stray click beside it loses nothing. */
export function Modal({
  title,
  description,
  alert,
  editor,
  isShownOnce,
  closeLabel = "Cancel",
  actions,
  onClose,
  children,
}: ModalProps): ReactNode {
  const [opener] = useState(() => document.activeElement);
  const { Root, Portal, Overlay, Content, Title, Description } = alert ? AlertDialog : Dialog;
  const Close = alert ? AlertDialog.Cancel : Dialog.Close;
  return (
    <Root open onOpenChange={onClose}>
      <Portal>
        <Overlay
          className={clsx(
            "fixed inset-0 z-30 grid grid-cols-1 items-start justify-items-center overflow-y-auto bg-scrim p-3",
            !editor && "sm:py-[10vh]",
          )}
        >
          <Content
            className={clsx(
              "w-full space-y-4 rounded-xl border bg-surface p-5 shadow-2xl outline-none",
              editor ? "max-w-4xl" : "max-w-2xl",
            )}
            {...(!alert && { onInteractOutside: ignore })}
            onEscapeKeyDown={isShownOnce ? ignore : undefined}
            onCloseAutoFocus={() => {
              if (opener instanceof HTMLElement) opener.focus({ preventScroll: true });
            }}
          >
            <div className="space-y-1.5 wrap-anywhere">
              <Title className="text-base font-semibold">{title}</Title>
              <Description className="text-muted">{description}</Description>
            </div>
            {children}
            <div className="flex flex-wrap justify-end gap-2 pt-1">
              <Close asChild>
                <Button busy={false}>{closeLabel}</Button>
              </Close>
              {actions}
            </div>
          </Content>
        </Overlay>
      </Portal>
    </Root>
  );
}
