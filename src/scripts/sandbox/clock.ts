import type { Readings } from "./protocol";

/** Gives a script the recorded readings first, then the real time, which it notes down. */
export class Clock {
  readonly #recorded: Readings = [];
  #position = 0;
  #timesRead = 0;
  #fresh: Readings = [];
  #latest = 0;
  #skippedMs = 0;

  add(readings: Readings): void {
    for (const reading of readings) this.#recorded.push(reading);
  }

  skip(ms: number): void {
    this.#skippedMs += ms;
  }

  read(): number {
    const recorded = this.#recorded[this.#position];
    if (!recorded) return this.#readAfresh();
    this.#timesRead = (this.#timesRead + 1) % recorded[1];
    if (this.#timesRead === 0) this.#position += 1;
    return (this.#latest = recorded[0]);
  }

  takeFresh(): Readings {
    return this.#fresh.splice(0);
  }

  #readAfresh(): number {
    this.#latest = Math.max(this.#latest, Date.now() + Math.round(this.#skippedMs));
    const last = this.#fresh.at(-1);
    if (last?.[0] === this.#latest) last[1] += 1;
    else this.#fresh.push([this.#latest, 1]);
    return this.#latest;
  }
}
