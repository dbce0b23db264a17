// Measures the time spent on an image, by adding up the gaps between a person's inputs.
// A gap longer than IDLE_SECONDS is not counted.

export const IDLE_SECONDS = 30;

export class Stopwatch {
  #seconds = 0;
  #lastInput = null;

  reset(seconds) {
    this.#seconds = seconds;
    this.#lastInput = null;
  }

  get isIdle() {
    return this.isRunning && this.#gap() > IDLE_SECONDS;
  }

  get isRunning() {
    return this.#lastInput !== null;
  }

  get seconds() {
    return this.#seconds + (this.isRunning && !this.isIdle ? this.#gap() : 0);
  }

  // Call on each input. It adds the time since the last one, and keeps the clock running.
  touch() {
    this.stop();
    this.#lastInput = performance.now();
  }

  stop() {
    this.#seconds = this.seconds;
    this.#lastInput = null;
    return this.#seconds;
  }

  #gap() {
    return (performance.now() - this.#lastInput) / 1000;
  }
}
