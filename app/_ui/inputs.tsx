"use client";

import clsx from "clsx";
import { Check, Minus, Search } from "lucide-react";
import { Checkbox as RadixCheckbox, RadioGroup } from "radix-ui";
import { useEffect, useId, useRef, type ComponentProps, type ReactNode } from "react";

const INPUT_CLASS =
  "w-full min-w-0 rounded-lg border border-edge bg-surface placeholder:text-muted/80 focus-visible:outline-offset-0 aria-invalid:border-bad";

interface TextFieldProps extends ComponentProps<"input"> {
  label: string;
  /** Where a heading just above says the same. */
  isLabelHidden?: boolean;
  help?: ReactNode;
  error?: string | undefined;
}

export function TextField({ label, isLabelHidden, help, error, className, ...input }: TextFieldProps): ReactNode {
  const id = useId();
  const box = useRef<HTMLDivElement>(null);
  const isFaulty = error !== undefined;
  // The button that sent the form may be a screen away.
  useEffect(() => {
    if (isFaulty) box.current?.scrollIntoView({ block: "nearest" });
  }, [isFaulty]);
  return (
    <div ref={box} className="scroll-my-24 space-y-1.5">
      <label htmlFor={id} className={isLabelHidden ? "sr-only" : "block font-medium"}>
        {label}
      </label>
      <input
        id={id}
        aria-describedby={`${id}-help`}
        aria-invalid={isFaulty}
        autoComplete="off"
        autoCapitalize="none"
        spellCheck={false}
        className={clsx(INPUT_CLASS, "h-9 px-3", className)}
        {...input}
      />
      <p
        id={`${id}-help`}
        aria-live="polite"
        className={clsx("text-[13px] empty:hidden", error ? "text-bad" : "text-muted")}
      >
        {error ?? help}
      </p>
    </div>
  );
}

interface Labelled {
  label: string;
  /** Its name in the API, the manual and the remedies of errors. */
  setting?: string;
}

export function LabelText({ label, setting }: Labelled): ReactNode {
  return (
    <>
      <span className="mr-1">{label}</span>{" "}
      {setting && <code className="text-xs font-normal text-muted">{setting}</code>}
    </>
  );
}

export function TextArea({ label, setting, ...input }: ComponentProps<"textarea"> & Labelled): ReactNode {
  const id = useId();
  return (
    <div className="space-y-1.5">
      <label htmlFor={id} className="block font-medium">
        <LabelText label={label} setting={setting} />
      </label>
      <textarea
        id={id}
        rows={3}
        autoComplete="off"
        spellCheck={false}
        className={clsx(INPUT_CLASS, "block px-3 py-2 font-mono text-xs")}
        {...input}
      />
    </div>
  );
}

export function SearchField({
  label,
  value,
  onChange,
}: {
  label: string;
  value: string;
  onChange: (value: string) => void;
}): ReactNode {
  return (
    <div className="relative min-w-40 flex-1">
      <Search aria-hidden className="pointer-events-none absolute top-2 left-2.5 size-4 text-muted" />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        value={value}
        className={clsx(INPUT_CLASS, "h-8 pr-2 pl-8 text-[13px]")}
        onChange={(event) => {
          onChange(event.target.value);
        }}
      />
    </div>
  );
}

interface SelectProps<Value extends string> {
  label: string;
  value: Value;
  options: readonly (readonly [value: Value, text: string])[];
  /** Stands out among others that have their default. */
  isMarked?: boolean;
  onChange: (value: Value) => void;
}

/** One of several choices, in little room. */
export function Select<Value extends string>({
  label,
  value,
  options,
  isMarked,
  onChange,
}: SelectProps<Value>): ReactNode {
  return (
    <select
      aria-label={label}
      value={value}
      className={clsx(INPUT_CLASS, "h-8 px-2 text-[13px]", isMarked && "font-medium ring ring-accent")}
      onChange={({ target }) => {
        onChange(target.value as Value);
      }}
    >
      {options.map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function Checkbox(props: ComponentProps<typeof RadixCheckbox.Root>): ReactNode {
  return (
    <RadixCheckbox.Root
      className="relative grid size-4 shrink-0 place-items-center rounded border border-muted bg-surface text-on-accent not-data-[state=unchecked]:border-accent not-data-[state=unchecked]:bg-accent before:absolute before:-inset-2 disabled:opacity-40"
      {...props}
    >
      <RadixCheckbox.Indicator>
        {props.checked === "indeterminate" ? (
          <Minus className="size-3" strokeWidth={3} />
        ) : (
          <Check className="size-3" strokeWidth={3} />
        )}
      </RadixCheckbox.Indicator>
    </RadixCheckbox.Root>
  );
}

interface ChoiceProps<Value extends string, Option> {
  label: string;
  value: Value;
  options: Record<Value, Option>;
  onChange: (value: Value) => void;
}

/** A few short choices in a row. */
export function Segmented<Value extends string>({
  label,
  value,
  options,
  isTight,
  onChange,
}: ChoiceProps<Value, string> & {
  /** For choices that would otherwise wrap on a phone. */ isTight?: boolean;
}): ReactNode {
  return (
    <RadioGroup.Root
      aria-label={label}
      value={value}
      onValueChange={onChange}
      className="inline-flex max-w-full shrink-0 flex-wrap rounded-lg bg-sunken p-0.5"
    >
      {Object.entries<string>(options).map(([option, text]) => (
        <RadioGroup.Item
          key={option}
          value={option}
          className={clsx(
            isTight && "max-sm:px-1.5",
            "h-7 rounded-md px-2.5 text-[13px] font-medium whitespace-nowrap text-muted hover:text-ink data-[state=checked]:bg-surface data-[state=checked]:text-ink data-[state=checked]:shadow-sm data-[state=checked]:ring data-[state=checked]:ring-edge/50",
          )}
        >
          {text}
        </RadioGroup.Item>
      ))}
    </RadioGroup.Root>
  );
}

export interface Explained {
  title: string;
  effect: string;
}

/** Choices that each need a sentence. */
export function Choices<Value extends string>({
  label,
  setting,
  value,
  options,
  onChange,
}: ChoiceProps<Value, Explained> & Labelled): ReactNode {
  const id = useId();
  return (
    <div className="space-y-1.5">
      <p id={id} className="font-medium">
        <LabelText label={label} setting={setting} />
      </p>
      <RadioGroup.Root
        aria-labelledby={id}
        value={value}
        onValueChange={onChange}
        className="grid gap-2 sm:auto-cols-fr sm:grid-flow-col"
      >
        {Object.entries<Explained>(options).map(([option, { title, effect }]) => (
          <RadioGroup.Item
            key={option}
            value={option}
            className="group flex items-start gap-2.5 rounded-lg border p-3 text-left enabled:hover:not-data-[state=checked]:border-edge data-[state=checked]:border-accent data-[state=checked]:bg-accent/5"
          >
            <span className="mt-0.5 size-4 shrink-0 rounded-full border border-muted group-data-[state=checked]:border-5 group-data-[state=checked]:border-accent" />
            <span>
              <span className="block font-medium">{title}</span>
              <span className="block text-[13px] text-muted">{effect}</span>
            </span>
          </RadioGroup.Item>
        ))}
      </RadioGroup.Root>
    </div>
  );
}
