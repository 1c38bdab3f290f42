/** Which faults a seed stands for. No I/O. */
import { seededRandom } from "../test/support/seeded";
import { CUTOVER_FAULTS, OPENING_FAULTS, POINT_FAULTS } from "./faults/at-points";
import type { Fault } from "./faults/fault";
import { HISTORY_FAULTS } from "./faults/history";
import { NETWORK_FAULTS } from "./faults/network";
import { PROCESS_FAULTS } from "./faults/processes";
import { SERVER_FAULTS } from "./faults/servers";
import type { TrialSetting } from "./trial";

export interface TrialPlan extends TrialSetting {
  opening: Fault[];
  running: Fault[];
  cutover: Fault[];
}

export const RUNNING_FAULTS = [
  ...PROCESS_FAULTS,
  ...POINT_FAULTS,
  ...NETWORK_FAULTS,
  ...SERVER_FAULTS,
  ...HISTORY_FAULTS,
];

const FAULTS_PER_TRIAL = 125;
const CUTOVER_FAULTS_PER_TRIAL = 4;

/** Every kind once, where there is room for that, and the rest by weight. */
function draw(kinds: Fault[], count: number, random: () => number): Fault[] {
  const tickets = kinds.flatMap((fault) => Array<Fault>(fault.weight).fill(fault));
  const drawn = count >= kinds.length ? [...kinds] : [];
  while (drawn.length < count && tickets.length > 0)
    drawn.push(tickets[Math.floor(random() * tickets.length)] as Fault);
  return drawn
    .map((fault) => ({ fault, place: random() }))
    .sort((a, b) => a.place - b.place)
    .map(({ fault }) => fault);
}

/** `count` faults of the running source, and a few more at each source's opening and cutover. */
export function planRun(seed: number, isAllowed: (fault: Fault) => boolean, count?: number): TrialPlan[] {
  const random = seededRandom(seed);
  const kinds = RUNNING_FAULTS.filter(isAllowed);
  const faults = draw(kinds, count ?? kinds.length, random);
  return Array.from({ length: Math.max(1, Math.ceil(faults.length / FAULTS_PER_TRIAL)) }, (_, place) => {
    // These go round with the trials, so that eight trials meet all of them.
    const turn = seed + place;
    const stride = Math.ceil(CUTOVER_FAULTS.length / CUTOVER_FAULTS_PER_TRIAL);
    return {
      name: `trial_${place + 1}`,
      seed: Math.floor(random() * 2 ** 20),
      inOneCluster: turn % 3 === 0,
      opening: OPENING_FAULTS.filter((fault, at) => at === turn % OPENING_FAULTS.length && isAllowed(fault)),
      running: faults.slice(place * FAULTS_PER_TRIAL, (place + 1) * FAULTS_PER_TRIAL),
      cutover: CUTOVER_FAULTS.filter((_, at) => at % stride === turn % stride)
        .flatMap((blows, at) => blows[(at + Math.floor(turn / stride)) % blows.length] ?? [])
        .filter(isAllowed),
    };
  });
}
