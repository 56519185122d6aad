/** Keeps one reply's holds together and in order, though a guard may take a while over some of them. */
export class Batches {
  readonly #checks = new Map<Promise<unknown>, string>();

  /** The check's result, once the other checks of its batch have ended too. */
  async together<Result>(batch: string, check: Promise<Result>): Promise<Result> {
    this.#checks.set(check, batch);
    // A batch's calls are asked in one turn, so after it they are all here.
    await Promise.resolve();
    await Promise.allSettled([...this.#checks].flatMap(([other, its]) => (its === batch ? other : [])));
    this.#checks.delete(check);
    return check;
  }
}
