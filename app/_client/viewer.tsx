"use client";

import { createContext, type ReactNode, use } from "react";
import type { Role } from "@/lib/domain/access";

const RoleContext = createContext<Role>("read_only");

export function ViewerProvider({ role, children }: { role: Role; children: ReactNode }): ReactNode {
  return <RoleContext value={role}>{children}</RoleContext>;
}

/** Decides only what is offered: the server checks each request itself. */
export function useIsAdmin(): boolean {
  return use(RoleContext) === "admin";
}

export function AdminOnly({ children }: { children: ReactNode }): ReactNode {
  return useIsAdmin() && children;
}
