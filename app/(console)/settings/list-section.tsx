"use client";

import { Plus } from "lucide-react";
import { type ComponentType, type ReactNode, useId, useState } from "react";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { Section } from "@/app/_ui/section";

interface ListSectionProps {
  title: string;
  description: string;
  addLabel: string;
  AddDialog: ComponentType<{ onClose: () => void }>;
  children: ReactNode;
}

/** A list, with a button that opens the dialog which adds to it. */
export function ListSection({ title, description, addLabel, AddDialog, children }: ListSectionProps): ReactNode {
  const [isAdding, setAdding] = useState(false);
  return (
    <Section
      flush
      title={title}
      description={description}
      actions={
        <Button
          small
          icon={Plus}
          onClick={() => {
            setAdding(true);
          }}
        >
          {addLabel}
        </Button>
      }
    >
      {children}
      {isAdding && (
        <AddDialog
          onClose={() => {
            setAdding(false);
          }}
        />
      )}
    </Section>
  );
}

interface EntryFormProps {
  title: string;
  description: string;
  submitLabel: string;
  busy: boolean;
  onSubmit: (form: FormData) => void;
  onClose: () => void;
  children: ReactNode;
}

export function EntryForm({
  title,
  description,
  submitLabel,
  busy,
  onSubmit,
  onClose,
  children,
}: EntryFormProps): ReactNode {
  const formId = useId();
  return (
    <Modal
      title={title}
      description={description}
      onClose={onClose}
      actions={
        <Button type="submit" form={formId} variant="primary" busy={busy}>
          {submitLabel}
        </Button>
      }
    >
      <form
        id={formId}
        className="space-y-4"
        onSubmit={(event) => {
          event.preventDefault();
          onSubmit(new FormData(event.currentTarget));
        }}
      >
        {children}
      </form>
    </Modal>
  );
}
