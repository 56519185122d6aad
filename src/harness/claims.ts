import { toUnits } from "../core/budget";

/** What one write takes from each budget that covers its tool, by `Budget.key`. */
export type Charges = Record<string, number>;

/**
 * What a run's writes have set aside while they wait for their turn, so that those which no longer fit are asked
 * about at once and together. It only decides who is asked when: the ledger has the last word.
 */
export class Claims {
  #byCall = new Map<string, Charges>();
  #totals = new Map<string, bigint>();
  #forecast?: Claims;

  /** What a call must leave for others. One that has a claim was there first. */
  before(call: string, key: string): bigint {
    return this.#byCall.has(call) ? 0n : (this.#totals.get(key) ?? 0n);
  }

  /** Without charges, it gives the claim up. */
  set(call: string, charges: Charges | undefined): void {
    this.#add(this.#byCall.get(call), -1n);
    this.#add(charges, 1n);
    if (charges) this.#byCall.set(call, charges);
    else this.#byCall.delete(call);
  }

  /** The call is in the ledger, or has ended. Says whether it had a claim. */
  end(call: string): boolean {
    const hadClaim = this.#byCall.has(call);
    this.set(call, undefined);
    this.#forecast?.end(call);
    return hadClaim;
  }

  /** A copy in which a plan's writes can make their claims. The latest one learns of the calls that end. */
  forForecast(): Claims {
    const copy = (this.#forecast = new Claims());
    copy.#byCall = new Map(this.#byCall);
    copy.#totals = new Map(this.#totals);
    return copy;
  }

  #add(charges: Charges = {}, sign: bigint): void {
    for (const [key, amount] of Object.entries(charges))
      this.#totals.set(key, (this.#totals.get(key) ?? 0n) + sign * toUnits(amount));
  }
}
