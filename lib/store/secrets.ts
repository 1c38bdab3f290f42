import { createCipheriv, createDecipheriv, createHash, createHmac, randomBytes } from "node:crypto";
import { DefiniteError } from "../domain/problem";

const CIPHER = "aes-256-gcm";
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** Encrypts text for one owner: a sealed value that is copied to another owner's row does not open. */
export class SecretBox {
  readonly #key: Buffer;

  constructor(base64Key: string) {
    this.#key = Buffer.from(base64Key, "base64");
    if (this.#key.length !== KEY_BYTES)
      throw new DefiniteError({
        code: "secret_key_invalid",
        message: `The secret key must be ${KEY_BYTES} bytes in base64.`,
        hint: "Make one with: openssl rand -base64 32",
      });
  }

  /** Tells keys apart, and gives none away. */
  get fingerprint(): string {
    return createHash("sha256").update("fingerprint").update(this.#key).digest("hex").slice(0, 16);
  }

  /** A secret of one owner, in hexadecimal, that needs no storing. */
  derive(purpose: string, owner: string): string {
    return createHmac("sha256", this.#key).update(`${purpose} ${owner}`).digest("hex");
  }

  seal(text: string, owner: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, nonce).setAAD(Buffer.from(owner));
    return Buffer.concat([nonce, cipher.update(text, "utf8"), cipher.final(), cipher.getAuthTag()]).toString("base64");
  }

  open(sealed: string, owner: string): string {
    const bytes = Buffer.from(sealed, "base64");
    try {
      const decipher = createDecipheriv(CIPHER, this.#key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES })
        .setAAD(Buffer.from(owner))
        .setAuthTag(bytes.subarray(-TAG_BYTES));
      return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
    } catch (cause) {
      throw new DefiniteError(
        {
          code: "secret_key_wrong",
          message: "The source's connection strings were encrypted with another secret key.",
          hint: "Start Tidemark with the original TIDEMARK_SECRET_KEY, or give the source all its connection strings again.",
        },
        { cause },
      );
    }
  }
}
