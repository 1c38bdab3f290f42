import { execFileSync } from "node:child_process";
import { mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { parseConnectionString } from "./connection-string";
import { readPasswordFile } from "./password-file";

let top: string;
const at = (name: string) => path.join(top, "passwords", name);

beforeEach(async () => {
  top = await mkdtemp(path.join(tmpdir(), "tidemark-passwords-"));
  for (const folder of ["..2027", "../passwords-other"]) await mkdir(at(folder), { recursive: true });
  for (const file of ["..2027/token", "../passwords-other/token"]) await writeFile(at(file), "hush");
  vi.stubEnv("TIDEMARK_PASSWORD_DIR", at("."));
});
afterEach(async () => {
  vi.unstubAllEnvs();
  await rm(top, { recursive: true });
});

test("links are followed within the folder, as Kubernetes lays a Secret out, and to it", async () => {
  await symlink("..2027", at("..data"));
  await symlink("..data/token", at("token"));
  expect([await readPasswordFile("token"), await readPasswordFile(at("token"))]).toEqual(["hush", "hush"]);
  await symlink("passwords", at("../link"));
  vi.stubEnv("TIDEMARK_PASSWORD_DIR", at("../link"));
  expect(await readPasswordFile("token")).toBe("hush");
});

test("no name leads out of the folder, or tells what exists there", async () => {
  await symlink("../passwords-other/token", at("file"));
  await symlink("../passwords-other", at("folder"));
  const outside = [
    "../passwords-other/token",
    at("../passwords-other/token"),
    "../absent",
    "..",
    "file",
    "folder/token",
  ];
  for (const name of outside) await expect(readPasswordFile(name), name).rejects.toThrow("lies outside");
  vi.stubEnv("TIDEMARK_PASSWORD_DIR", "");
  await expect(readPasswordFile(at("..2027/token"))).rejects.toThrow("has no folder");
});

test.for([" hüsh ", " hüsh \n", "\uFEFF hüsh \r\n \r\n"])("%j is the password with its spaces", async (text) => {
  await writeFile(at("token"), text);
  expect(await readPasswordFile("token")).toBe(" hüsh ");
});

test.for<[string, string | Buffer]>([
  ["is empty", "\n"],
  ["has several lines", "hush\nhush"],
  ["is not UTF-8", Buffer.from("hush", "utf16le")],
  ["is not UTF-8", Buffer.from("hushé", "latin1")],
  ["is too large for a password", "hush".repeat(20_000)],
])("a file that %s is refused, and not quoted", async ([fault, content]) => {
  await writeFile(at("token"), content);
  await expect(readPasswordFile("token")).rejects.toMatchObject({
    message: `The connection's password_file ${fault}.`,
  });
});

test("a pipe is not waited for", async () => {
  execFileSync("mkfifo", [at("pipe")]);
  await expect(readPasswordFile("pipe")).rejects.toThrow("not a plain file");
});

test("a field overrides either form of password in a url, and one string takes only one", () => {
  const parse = parseConnectionString;
  expect(parse("url='host=h password=a' password_file=b")).toMatchObject({ password: undefined, passwordFile: "b" });
  expect(parse("url='host=h password_file=b' password=a")).toMatchObject({ password: "a", passwordFile: undefined });
  expect(() => parse("postgres://u:a@h/d?password_file=b")).toThrow("both");
});
