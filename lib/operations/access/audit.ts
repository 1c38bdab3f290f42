import { currentActor } from "../../store/actor";

/** Says who made a change that no source's events can hold. The web server's console goes to its log. */
export function audit(change: string): void {
  const actor = currentActor();
  if (actor !== undefined) console.info(`${JSON.stringify(actor)} ${change}`);
}
