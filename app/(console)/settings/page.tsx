import type { Metadata } from "next";
import type { ReactNode } from "react";
import { requireSession } from "@/app/_server/session";
import { Notice } from "@/app/_ui/notice";
import { AlertsSection } from "./alerts-section";
import { LimitsSection } from "./limits-section";
import { TokensSection } from "./tokens-section";
import { WebhooksSection } from "./webhooks-section";

export const metadata: Metadata = { title: "Access and alerts" };

export default async function SettingsPage(): Promise<ReactNode> {
  const viewer = await requireSession("/settings");
  const isAdmin = viewer.role === "admin";
  return (
    <div className="mx-auto max-w-4xl space-y-4">
      <h1 className="text-xl font-semibold tracking-tight">Access and alerts</h1>
      {!isAdmin && (
        <Notice level="info" title={`The token ${viewer.name} is read-only.`}>
          Sign in with an admin token to change the limits, or to manage webhooks and tokens.
        </Notice>
      )}
      <AlertsSection />
      <LimitsSection canChange={isAdmin} />
      {isAdmin && <WebhooksSection />}
      {isAdmin && <TokensSection ownName={viewer.name} />}
    </div>
  );
}
