export const HEADER_BYTES = 5;

export type FrameHandler = (type: number, bytes: Buffer, start: number, end: number) => void;

/** Cuts the server's byte stream into protocol messages. Only one that spans chunks is copied, once. */
export class FrameSplitter {
  /** The start of a message: its header while that is incomplete, then a buffer of its full size. */
  private partial: Buffer | null = null;
  private filled = 0;

  constructor(private readonly onFrame: FrameHandler) {}

  push(chunk: Buffer): void {
    let offset = this.partial ? this.continuePartial(this.partial, chunk, 0) : 0;
    const { length } = chunk;
    const view = new DataView(chunk.buffer, chunk.byteOffset, length);
    while (offset + HEADER_BYTES <= length) {
      const end = offset + 1 + view.getUint32(offset + 1);
      if (end > length) break;
      this.onFrame(view.getUint8(offset), chunk, offset + HEADER_BYTES, end);
      offset = end;
    }
    if (offset === chunk.length) return;
    this.filled = 0;
    this.continuePartial(Buffer.allocUnsafe(HEADER_BYTES), chunk, offset);
  }

  private continuePartial(partial: Buffer, chunk: Buffer, start: number): number {
    const copied = chunk.copy(partial, this.filled, start);
    this.filled += copied;
    this.partial = partial;
    if (this.filled < partial.length) return start + copied;

    const frameBytes = 1 + partial.readUInt32BE(1);
    if (frameBytes > partial.length) {
      const whole = Buffer.allocUnsafe(frameBytes);
      partial.copy(whole);
      return this.continuePartial(whole, chunk, start + copied);
    }
    this.partial = null;
    this.onFrame(partial.readUInt8(0), partial, HEADER_BYTES, frameBytes);
    return start + copied;
  }
}
