/** Touched keys wait in the destination, and are needed as the upstream has them. A rule may mask them, so they are encrypted. */
import { hash } from "node:crypto";
import type { Assignment } from "../../domain/source/assignment";
import type { Key } from "../../pgoutput/touched-keys";
import { SecretBox } from "../../store/secrets";

type Secret = Pick<Assignment, "maskKey">;

function boxOf({ maskKey }: Secret): SecretBox {
  return new SecretBox(hash("sha256", `key notes of ${maskKey}`, "base64"));
}

export function sealKeys(secret: Secret, exportId: string, keys: readonly Key[]): string {
  return boxOf(secret).seal(JSON.stringify(keys), exportId);
}

/** Each key once. Null if a note has none, or was sealed under another secret key. */
export function openKeys(secret: Secret, exportId: string, notes: readonly (string | null)[]): Key[] | null {
  const box = boxOf(secret);
  try {
    const keys = notes.flatMap((sealed) => JSON.parse(box.open(sealed ?? "", exportId)) as Key[]);
    return [...new Map(keys.map((key) => [key.join("\0"), key])).values()];
  } catch {
    return null;
  }
}
