import { expect, test } from "vitest";
import { REQUEST_BODY_BYTES_MAX } from "@/lib/domain/limits";
import { readBody } from "./read-body";

const read = (body?: BodyInit) => readBody(new Request("http://127.0.0.1/", { method: "POST", body }));

test("no body, or only space, is an empty object", async () => {
  expect(await read()).toEqual({});
  expect(await read(" \n")).toEqual({});
});

test("a byte order mark is passed over", async () => {
  expect(await read('\uFEFF{"name":"é"}')).toEqual({ name: "é" });
});

test("malformed JSON is refused without being quoted", async () => {
  const refusal = await read('{"upstream_url": hunter2}').catch((error: unknown) => error);
  expect(refusal).toMatchObject({ status: 400, problem: { code: "malformed_json" } });
  expect(JSON.stringify(refusal)).not.toContain("hunter2");
});

test("bytes that are not UTF-8 are refused, not replaced", async () => {
  await expect(read(new Uint8Array([0x22, 0xe9, 0x22]))).rejects.toMatchObject({ status: 400 });
});

test("the bound holds for a body that declares no length", async () => {
  expect(await read("{}".padEnd(REQUEST_BODY_BYTES_MAX))).toEqual({});
  await expect(read("{}".padEnd(REQUEST_BODY_BYTES_MAX + 1))).rejects.toMatchObject({ status: 413 });
});
