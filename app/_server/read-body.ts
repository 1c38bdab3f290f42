import { MIB, REQUEST_BODY_BYTES_MAX } from "@/lib/domain/limits";
import { Refusal } from "@/lib/domain/problem";

/** Reads a JSON body, whatever its declared type: `curl -d` declares a form. No body means `{}`. */
export async function readBody(request: Request): Promise<unknown> {
  if (Number(request.headers.get("content-length")) > REQUEST_BODY_BYTES_MAX) throw tooLarge();
  const bytes = await new Response(request.body?.pipeThrough(boundedBytes())).arrayBuffer();
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    return text.trim() === "" ? {} : JSON.parse(text);
  } catch {
    // The parser's own message quotes the body, which may hold a password.
    throw new Refusal(400, {
      code: "malformed_json",
      message: "The request's body is not valid JSON in UTF-8.",
      hint: 'Send one object with double-quoted names and no trailing comma, such as {"tables": ["public.orders"]}.',
    });
  }
}

function boundedBytes(): TransformStream<Uint8Array, Uint8Array> {
  let bytesSeen = 0;
  return new TransformStream({
    transform(chunk, controller): void {
      bytesSeen += chunk.length;
      if (bytesSeen > REQUEST_BODY_BYTES_MAX) throw tooLarge();
      controller.enqueue(chunk);
    },
  });
}

function tooLarge(): Refusal {
  return new Refusal(413, {
    code: "body_too_large",
    message: `The request's body is larger than ${String(REQUEST_BODY_BYTES_MAX / MIB)} MiB.`,
    hint: "Choose tables by schema, or add them in several requests.",
  });
}
