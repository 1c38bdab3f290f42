/**
 * Limits wrong tokens by client address, without letting a stranger at the same address (behind a proxy, everybody)
 * shut out those who hold a right one.
 *
 * Named tokens, sessions and a long built-in token cannot be guessed at any rate, so they are honoured whatever the
 * count. A short built-in token can be, and answering at once whether a guess was right would make the limit empty. So
 * past the limit, comparisons with it take turns, one a second: its holder is slowed, and only until the count lapses.
 */
import { RateLimiterMemory, RateLimiterQueue } from "rate-limiter-flexible";
import { Refusal } from "../../domain/problem";
import { hashOf, isBuiltInToken, type Secrets } from "./credentials";

export const WRONG_TOKENS_MAX = 10;
export const GUESS_WINDOW_SECONDS = 60;
const UNGUESSABLE_CHARS_MIN = 32;
const WAITING_MAX = 5;

export class GuessLimit {
  private readonly wrongByAddress = new RateLimiterMemory({ points: WRONG_TOKENS_MAX, duration: GUESS_WINDOW_SECONDS });
  private readonly counted = new RateLimiterMemory({ points: 1, duration: GUESS_WINDOW_SECONDS });
  private readonly turns = new RateLimiterQueue(new RateLimiterMemory({ points: 1, duration: 1 }), {
    maxQueueSize: WAITING_MAX,
  });

  /** A program that goes on sending one outdated token is not guessing, so for programs repeats do not count. */
  constructor(private readonly options: { repeatsCount: boolean }) {}

  /** Whether `candidate`, which is no named token, is the built-in one. Refuses a wrong one past the limit. */
  async isBuiltInToken(secrets: Secrets, candidate: string, address: string): Promise<boolean> {
    const isSpent = (await this.wrongByAddress.get(address))?.remainingPoints === 0;
    if (isSpent && secrets.token.length < UNGUESSABLE_CHARS_MIN)
      await this.turns.removeTokens(1).catch(() => Promise.reject(tooManyGuesses()));
    if (isBuiltInToken(secrets, candidate)) return true;
    if (isSpent) throw tooManyGuesses();
    if (this.options.repeatsCount || (await this.counted.penalty(`${address} ${hashOf(candidate)}`)).isFirstInDuration)
      await this.wrongByAddress.penalty(address);
    return false;
  }
}

function tooManyGuesses(): Refusal {
  return new Refusal(429, {
    code: "too_many_attempts",
    message: "Too many wrong tokens have come from this address.",
    hint: "Check the token, and try again in a minute.",
  });
}
