"use server";

import { type Answer, asAdmin } from "@/app/_server/action";
import type { NewTokenView, RevocationView, Role } from "@/lib/domain/access";
import type {
  AlertLimits,
  WebhookDeletionView,
  WebhookRequest,
  WebhookTestView,
  WebhookView,
} from "@/lib/domain/alerts";
import { updateAlertLimits } from "@/lib/operations/monitoring/alerts/alert-settings";
import { createToken, revokeToken } from "@/lib/operations/access/tokens";
import { createWebhook, deleteWebhook, testWebhook } from "@/lib/operations/monitoring/alerts/webhooks";

export async function createTokenAction(request: { name: string; role: Role }): Answer<NewTokenView> {
  return asAdmin((store) => createToken(store, request));
}

export async function revokeTokenAction(name: string): Answer<RevocationView> {
  return asAdmin((store) => revokeToken(store, name));
}

export async function createWebhookAction(request: WebhookRequest): Answer<WebhookView> {
  return asAdmin((store) => createWebhook(store, request));
}

export async function testWebhookAction(name: string): Answer<WebhookTestView> {
  return asAdmin((store) => testWebhook(store, name));
}

export async function deleteWebhookAction(name: string): Answer<WebhookDeletionView> {
  return asAdmin((store) => deleteWebhook(store, name));
}

export async function updateAlertLimitsAction(changes: Partial<AlertLimits>): Answer<AlertLimits> {
  return asAdmin((store) => updateAlertLimits(store, changes));
}
