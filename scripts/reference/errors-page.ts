import { CODE_GROUPS, type CodeGroup } from "../../lib/domain/problem-codes";
import { codeList, table } from "./markdown";

export function errorsPage(): string[] {
  return [
    "# Error codes",
    "Every error and warning has a `code`, a `message` with the cause and a `hint` with the remedy. Programs should go by the code, since messages may change.",
    ...CODE_GROUPS.flatMap(section),
  ];
}

function section({ title, note = "", entries }: CodeGroup): string[] {
  const rows = entries.map(({ codes, cause, remedy }) => [codeList(codes), cause, remedy]);
  return [`## ${title}`, note, table(["Code", "Cause", "Remedy"], rows)];
}
