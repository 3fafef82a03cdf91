// Data that keeps itself fresh, and the parts of a page that show it.

import { failure, loading } from "../ui/states.js";
import { h, update } from "./dom.js";
import { pageSignal } from "./place.js";

const USUAL_EVERY_MS = 2000;
// A call that is slow twice running, such as for a job on thousands of trays, is made more rarely.
const REST_PER_CALL_MS = 10;
const LONGEST_REST_MS = 15_000;

export class Feed {
  #load;
  #options;
  #listeners = new Set();
  #timer;
  #round = 0;
  #tookMs = 0;
  data;
  error;

  /** `load` is given the data that it last returned. Nothing more is asked once `isFinal(data)`. */
  constructor(load, { everyMs = USUAL_EVERY_MS, isFinal = () => false, signal = pageSignal() } = {}) {
    this.#load = load;
    this.#options = { everyMs, isFinal, signal };
    document.addEventListener("visibilitychange", () => this.refresh(), { signal });
    this.refresh();
  }

  async refresh() {
    const { everyMs, isFinal, signal } = this.#options;
    clearTimeout(this.#timer);
    if (signal.aborted || document.hidden) return;
    const [round, started] = [++this.#round, performance.now()];
    const outcome = await this.#load(this.data).then(
      (data) => ({ data, error: undefined }),
      (error) => (error.mayPass ? { error } : { error, data: undefined }),
    );
    if (signal.aborted || round !== this.#round) return;
    Object.assign(this, outcome);
    if (this.error ? this.error.mayPass : !isFinal(this.data)) {
      const tookMs = performance.now() - started;
      const restMs = Math.min(REST_PER_CALL_MS * Math.min(tookMs, this.#tookMs), LONGEST_REST_MS);
      this.#tookMs = tookMs;
      this.#timer = setTimeout(() => this.refresh(), Math.max(everyMs, restMs));
    }
    this.redraw();
  }

  /** With the data that it has, as after the reader has sorted it. */
  redraw() {
    for (const listener of this.#listeners) listener();
  }

  /** Calls `listener` now and after each load, whether or not that failed. */
  watch(listener, signal = pageSignal()) {
    this.#listeners.add(listener);
    signal.addEventListener("abort", () => this.#listeners.delete(listener));
    listener();
  }

  /** An element that shows `render(data)`, and until then that it is loading, or why it cannot. */
  show(render) {
    const region = h(".region");
    this.watch(() => {
      if (this.data === undefined) return update(region, this.error ? failure(this.error, () => this.refresh()) : loading());
      try {
        update(region, render(this.data), this.error && stale(this.error));
      } catch (error) {
        update(region, failure(error));
      }
    });
    return region;
  }

  /** The same for a lesser part of a page, which is simply absent without data. */
  showIfAny(render, signal) {
    const region = h(".region");
    this.watch(() => update(region, this.data !== undefined && render(this.data)), signal);
    return region;
  }
}

/** The frame already says so when the whole server is silent. */
function stale(error) {
  return error.status > 0 && h("p.stale", { role: "status" }, `This may be out of date. ${error.message}`);
}

/** For what does not change while it is shown. */
export function once(load) {
  return new Feed(load, { isFinal: () => true });
}
