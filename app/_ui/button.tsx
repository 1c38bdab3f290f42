import clsx from "clsx";
import { LoaderCircle, type LucideIcon } from "lucide-react";
import type { ComponentProps, ReactNode } from "react";

const VARIANTS = {
  primary: "bg-accent text-on-accent hover:opacity-90",
  secondary: "border border-edge/70 bg-surface hover:bg-sunken",
  danger: "bg-bad text-on-accent hover:opacity-90",
  quiet: "text-muted hover:bg-sunken hover:text-ink",
};

type Variant = keyof typeof VARIANTS;

/** Also for a link that should look like a button. */
export function buttonClass(variant: Variant, small = false): string {
  return clsx(
    "inline-flex shrink-0 items-center justify-center gap-1.5 rounded-lg font-medium whitespace-nowrap",
    "disabled:pointer-events-none disabled:opacity-50",
    small ? "h-8 px-2.5 text-[13px]" : "h-9 px-3.5",
    VARIANTS[variant],
  );
}

export interface ButtonProps extends ComponentProps<"button"> {
  variant?: Variant;
  small?: boolean;
  icon?: LucideIcon;
  /** Ignores presses but, unlike `disabled`, keeps the keyboard's focus. */
  busy?: boolean;
}

export function Button({
  variant = "secondary",
  small,
  icon,
  busy,
  className,
  children,
  onClick,
  ...rest
}: ButtonProps): ReactNode {
  const Icon = busy ? LoaderCircle : icon;
  return (
    <button
      type="button"
      aria-disabled={busy}
      className={clsx(buttonClass(variant, small), className)}
      onClick={(event) => {
        // The first click of a double click may have been answered already, or have put this button under the pointer.
        if (busy || (busy === false && event.detail > 1)) event.preventDefault();
        else onClick?.(event);
      }}
      {...rest}
    >
      {Icon && <Icon aria-hidden className={clsx("size-4", busy && "motion-safe:animate-spin")} />}
      {children}
    </button>
  );
}
