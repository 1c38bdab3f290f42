"use server";

import type { CutoverRequest } from "@/lib/domain/jobs/cutover";
import type { DefinitionInput, ExistingRows } from "@/lib/domain/source/definition";
import type { DemoStunt, StuntOutcome } from "@/lib/domain/demo";
import type { RefreshRequest } from "@/lib/domain/jobs/job";
import type { DismissalView } from "@/lib/domain/views/leftover-view";
import type { FinishView } from "@/lib/domain/views/move-view";
import type { RecoveryMethod, RecoveryView } from "@/lib/domain/views/standby-view";
import type { DeletionView, JobView, MigrationView, SourceView } from "@/lib/domain/views/view";
import { dismissLeftover } from "@/lib/operations/leftovers/dismiss-leftover";
import { addTables } from "@/lib/operations/tables/add-tables";
import { allowUpstreamWrites } from "@/lib/operations/jobs/allow-upstream-writes";
import { approveSchemaChange } from "@/lib/operations/tables/approve-schema-change";
import { cancelJob } from "@/lib/operations/jobs/cancel-job";
import { changePassword } from "@/lib/operations/sources/change-password";
import { createSource } from "@/lib/operations/sources/create-source";
import { cutOverSource } from "@/lib/operations/jobs/cut-over-source";
import { deleteSource } from "@/lib/operations/sources/delete-source";
import { performStunt } from "@/lib/operations/sources/demo";
import { discardSavedRows } from "@/lib/operations/sources/recovery/discard-saved-rows";
import { finishMove } from "@/lib/operations/jobs/finish-move";
import { pauseSource } from "@/lib/operations/sources/pause-source";
import { recoverSource } from "@/lib/operations/sources/recovery/recover-source";
import { refreshTables } from "@/lib/operations/jobs/refresh-tables";
import { removeTables } from "@/lib/operations/tables/remove-tables";
import { resumeSource } from "@/lib/operations/sources/resume-source";
import { updateSource } from "@/lib/operations/sources/update-source";
import { verifySource } from "@/lib/operations/jobs/verify-source";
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

export async function dismissLeftoverAction(id: number): Answer<DismissalView> {
  return asAdmin((store) => dismissLeftover(store, String(id)));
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

export async function changePasswordAction(
  name: string,
  server: string,
  given: Record<string, string>,
): Answer<SourceView> {
  return asAdmin((store) => changePassword(store, name, { ...given, server }));
}

export async function verifySourceAction(name: string, tables?: string[]): Answer<JobView> {
  return asAdmin((store) => verifySource(store, name, { tables }));
}

export async function cutOverSourceAction(name: string, request: Partial<CutoverRequest>): Answer<JobView> {
  return asAdmin((store) => cutOverSource(store, name, request));
}

export async function finishMoveAction(name: string, request: { force: boolean }): Answer<FinishView> {
  return asAdmin((store) => finishMove(store, name, request));
}

export async function allowUpstreamWritesAction(name: string): Answer<MigrationView> {
  return asAdmin((store) => allowUpstreamWrites(store, name));
}

export async function demoStuntAction(stunt: DemoStunt): Answer<StuntOutcome> {
  return asAdmin((store) => performStunt(store, stunt));
}
