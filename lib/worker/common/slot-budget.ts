/**
 * Keeps a source to two temporary slots beside its own, as the server counts them: one for a bulk read, and one for either
 * a snapshot or the read that is decoded ahead. A slot counts from before it is asked for until it is known to be gone.
 */
import type { Connection } from "../../postgres/connection";
import { endSlotHolder, newTemporarySlotName } from "../../upstream/temporary-slots";
import type { SessionConnections } from "./connections";
import { Stopped } from "./errors";
import { childController, pause } from "./waiting";

const TEMPORARY_SLOTS_MAX = 2;
const CLAIM_POLL_MS = 10;

type Purpose = "snapshot" | "read" | "read_ahead";

interface Claimant {
  connections: SessionConnections;
  signal: AbortSignal;
}

/** The right to make one slot of this name. It ends in `release` or `abandon`, or is swept once its signal aborts. */
export class SlotClaim {
  private readonly connections: SessionConnections;
  private readonly controller: AbortController;
  private pid: number | null = null;

  constructor(
    readonly name: string,
    public purpose: Purpose,
    { connections, signal }: Claimant,
    private readonly onReleased: () => void,
  ) {
    this.connections = connections;
    this.controller = childController(signal);
  }

  get isOver(): boolean {
    return this.controller.signal.aborted;
  }

  /** Opens the connection that is to make the slot. It is cut when the claim is over. */
  async connect(open: (signal: AbortSignal) => Promise<Connection>): Promise<Connection> {
    const connection = await open(this.controller.signal);
    this.pid = connection.pid;
    return connection;
  }

  /** For a slot that has been dropped, or was never made. */
  release(): void {
    this.pid = null;
    this.controller.abort(new Stopped());
    this.onReleased();
  }

  /** For a slot in any state. If this fails the slot still counts, and the next claim tries again. */
  async abandon(): Promise<void> {
    const { name, pid } = this;
    this.controller.abort(new Stopped());
    if (pid !== null) await this.connections.catalog((upstream) => endSlotHolder(upstream, name, pid));
    this.release();
  }
}

export class SlotBudget {
  private readonly claims = new Set<SlotClaim>();
  private waitingClaimants = 0;

  constructor(private readonly sourceSlot: string) {}

  /** Displaces a read ahead, which could otherwise keep its slot for as long as the destination stalls. */
  async claim(purpose: "snapshot" | "read", claimant: Claimant): Promise<SlotClaim> {
    this.waitingClaimants++;
    try {
      while (this.claims.size >= TEMPORARY_SLOTS_MAX) {
        const claims = [...this.claims];
        const displaced = claims.find(({ isOver }) => isOver) ?? claims.find((each) => each.purpose === "read_ahead");
        await (displaced?.abandon() ?? pause(CLAIM_POLL_MS, claimant.signal));
      }
      return this.grant(purpose, claimant);
    } finally {
      this.waitingClaimants--;
    }
  }

  claimReadAhead(claimant: Claimant): SlotClaim | null {
    const isSpare = this.claims.size + this.waitingClaimants < TEMPORARY_SLOTS_MAX;
    return isSpare ? this.grant("read_ahead", claimant) : null;
  }

  /** Ends the bulk reads, which are only a short cut, to give the server their slots back. */
  async evictReads(): Promise<void> {
    for (const claim of [...this.claims]) if (claim.purpose !== "snapshot") await claim.abandon();
  }

  /** Clears away the slots whose connections have been cut. */
  async sweep(): Promise<void> {
    for (const claim of [...this.claims]) if (claim.isOver) await claim.abandon();
  }

  private grant(purpose: Purpose, claimant: Claimant): SlotClaim {
    const name = newTemporarySlotName(this.sourceSlot);
    const claim: SlotClaim = new SlotClaim(name, purpose, claimant, () => this.claims.delete(claim));
    this.claims.add(claim);
    return claim;
  }
}
