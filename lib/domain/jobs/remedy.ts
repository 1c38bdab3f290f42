/** The requests to Tidemark that mend what no SQL can, each also as a command. */
import type { ProblemCode } from "../problem-codes";
import type { Remedy } from "./cutover";

export function shellWord(text: string): string {
  return /^[\w.,/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

function commandOf(verb: string, operands: readonly string[]): string {
  // A source's name may begin like a flag.
  const guard = operands.some((operand) => operand.startsWith("-")) ? ["--"] : [];
  return ["tidemark", verb, ...guard, ...operands.map(shellWord)].join(" ");
}

function post(source: string, route: string, body: Record<string, unknown>): Remedy["request"] {
  return { method: "POST", path: `/api/v1/sources/${source}/${route}`, body };
}

export function addTables(source: string, tables: readonly string[]): Remedy {
  return {
    text: "Add them to the source.",
    command: commandOf("add", [source, ...tables]),
    request: post(source, "tables/add", { tables }),
  };
}

export function refreshTable(source: string, table: string): Remedy {
  return {
    text: "Refresh the table.",
    command: commandOf("refresh --wait", [source, table]),
    request: post(source, "refresh", { tables: [table] }),
  };
}

export function awaitTable(source: string, table: string): Remedy {
  return {
    text: "Wait until the table is copied.",
    command: commandOf("wait", [source, table]),
    request: post(source, "wait", { tables: [table] }),
  };
}

export function approveChange(source: string, id: string): Remedy {
  return {
    text: "Approve the change.",
    command: commandOf("approve", [source, id]),
    request: post(source, "schema-changes/approve", { id }),
  };
}

export function allowLocaleChange(source: string): Remedy {
  return {
    text: "To move into this database all the same, set allow_locale_change.",
    command: commandOf("update --allow-locale-change=true", [source]),
    request: { method: "PATCH", path: `/api/v1/sources/${source}`, body: { allow_locale_change: true } },
  };
}

export function cutOverWithUpstream(source: string): Remedy {
  return {
    text: "Cut over without upstream_lost. First resume or recover the source if it is paused or has failed.",
    command: commandOf("cutover --stop-writers", [source]),
    request: post(source, "cutover", { stop_writers: true }),
  };
}

/** For what only a lost upstream has. */
export function needsUpstream(remedy: Remedy, code: ProblemCode): Remedy {
  return {
    ...remedy,
    text: `Bring the upstream back. ${remedy.text} If the upstream is gone for good, accept ${code} and restore what is missing from a backup.`,
  };
}
