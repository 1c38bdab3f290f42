"use server";

import type { CutoverRequest } from "@/lib/domain/cutover";
import type { DefinitionInput, ExistingRows } from "@/lib/domain/definition";
import type { DemoStunt, StuntOutcome } from "@/lib/domain/demo";
import type { RefreshRequest } from "@/lib/domain/job";
import type { RecoveryMethod, RecoveryView } from "@/lib/domain/standby-view";
import type { DeletionView, JobView, MigrationView, SourceView } from "@/lib/domain/view";
import { addTables } from "@/lib/operations/add-tables";
import { allowUpstreamWrites } from "@/lib/operations/allow-upstream-writes";
import { approveSchemaChange } from "@/lib/operations/approve-schema-change";
import { cancelJob } from "@/lib/operations/cancel-job";
import { changePassword } from "@/lib/operations/change-password";
import { createSource } from "@/lib/operations/create-source";
import { cutOverSource } from "@/lib/operations/cut-over-source";
import { deleteSource } from "@/lib/operations/delete-source";
import { performStunt } from "@/lib/operations/demo";
import { discardSavedRows } from "@/lib/operations/discard-saved-rows";
import { pauseSource } from "@/lib/operations/pause-source";
import { recoverSource } from "@/lib/operations/recover-source";
import { refreshTables } from "@/lib/operations/refresh-tables";
import { removeTables } from "@/lib/operations/remove-tables";
import { resumeSource } from "@/lib/operations/resume-source";
import { updateSource } from "@/lib/operations/update-source";
import { verifySource } from "@/lib/operations/verify-source";
import { asAdmin, type Answer } from "./action";

export async function createSourceAction(definition: DefinitionInput): Answer<SourceView> {
  return asAdmin((store) => createSource(store, definition));
}

export async function pauseSourceAction(name: string): Answer<SourceView> {
  return asAdmin((store) => pauseSource(store, name));
}

export async function resumeSourceAction(name: string): Answer<SourceView> {
  return asAdmin((store) => resumeSource(store, name));
}

export async function recoverSourceAction(
  name: string,
  request: { upstream_url?: string; primary_url?: string; other_database: boolean; expected_method: RecoveryMethod },
): Answer<RecoveryView> {
  return asAdmin((store) => recoverSource(store, name, request));
}

export async function discardSavedRowsAction(name: string, names: string[]): Answer<SourceView> {
  return asAdmin((store) => discardSavedRows(store, name, { names }));
}

export async function deleteSourceAction(
  name: string,
  request: { force: boolean; allow_writes: boolean },
): Answer<DeletionView> {
  return asAdmin((store) => deleteSource(store, name, request));
}

export async function addTablesAction(name: string, tables: string[], existingRows: ExistingRows): Answer<SourceView> {
  return asAdmin((store) => addTables(store, name, { tables, existing_rows: existingRows }));
}

export async function removeTablesAction(name: string, tables: string[]): Answer<SourceView> {
  return asAdmin((store) => removeTables(store, name, { tables }));
}

export async function refreshTablesAction(name: string, request: RefreshRequest): Answer<JobView> {
  return asAdmin((store) => refreshTables(store, name, request));
}

export async function approveSchemaChangeAction(name: string, id: string): Answer<SourceView> {
  return asAdmin((store) => approveSchemaChange(store, name, { id }));
}

export async function cancelJobAction(id: string): Answer<JobView> {
  return asAdmin((store) => cancelJob(store, id));
}

export async function updateSourceAction(name: string, patch: Partial<DefinitionInput>): Answer<SourceView> {
  return asAdmin((store) => updateSource(store, name, patch));
}

export async function changePasswordAction(name: string, server: string, password: string): Answer<SourceView> {
  return asAdmin((store) => changePassword(store, name, { server, password }));
}

export async function verifySourceAction(name: string, tables?: string[]): Answer<JobView> {
  return asAdmin((store) => verifySource(store, name, { tables }));
}

export async function cutOverSourceAction(name: string, request: Partial<CutoverRequest>): Answer<JobView> {
  return asAdmin((store) => cutOverSource(store, name, request));
}

export async function allowUpstreamWritesAction(name: string): Answer<MigrationView> {
  return asAdmin((store) => allowUpstreamWrites(store, name));
}

export async function demoStuntAction(stunt: DemoStunt): Answer<StuntOutcome> {
  return asAdmin(() => performStunt(stunt));
}
