"use client";

import { useMutation } from "@tanstack/react-query";
import clsx from "clsx";
import { type ReactNode, useEffect } from "react";
import { unwrap } from "@/app/_client/api";
import { signInAction } from "@/app/_server/session-actions";
import { Button } from "@/app/_ui/button";
import { TextField } from "@/app/_ui/inputs";
import { RequestError } from "@/app/_ui/request-error";
import { CARD_CLASS } from "@/app/_ui/section";

/** The printed link carries the token in its fragment, which a browser never sends and so no log holds. */
function tokenOfLink(link: string): string | null {
  const fragment = /#(token=.*)/.exec(link)?.[1];
  // A plus sign in a fragment is itself, not a space.
  return new URLSearchParams(fragment?.replaceAll("+", "%2B")).get("token");
}

export function SignInForm({ nextPath }: { nextPath: string }): ReactNode {
  const {
    mutate: signIn,
    error,
    isPending,
    isSuccess,
  } = useMutation({
    mutationFn: (token: string) => unwrap(signInAction(token)),
    onSuccess: () => {
      location.replace(nextPath);
    },
  });

  useEffect(() => {
    function signInFromAddress(): void {
      const token = tokenOfLink(location.hash);
      if (token === null) return;
      history.replaceState(history.state, "", location.pathname + location.search);
      signIn(token);
    }
    signInFromAddress();
    addEventListener("hashchange", signInFromAddress);
    return () => {
      removeEventListener("hashchange", signInFromAddress);
    };
  }, [signIn]);

  return (
    <form
      className={clsx(CARD_CLASS, "w-full space-y-4 p-6")}
      action={(form) => {
        const typed = form.get("token") as string;
        signIn(tokenOfLink(typed) ?? typed);
      }}
    >
      <h1 className="text-lg font-semibold">Sign in</h1>
      <TextField
        label="Token"
        name="token"
        type="password"
        autoComplete="current-password"
        help="Paste your token, or the sign-in link that Tidemark printed when it started."
        required
        autoFocus
      />
      <RequestError error={error} />
      <Button type="submit" variant="primary" className="w-full" busy={isPending || isSuccess}>
        Sign in
      </Button>
    </form>
  );
}
