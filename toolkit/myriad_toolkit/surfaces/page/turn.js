// One question, and the run that answers it, followed through lost connections and approvals.

import { ApiError, Pacer } from "./api.js";

export class Turn extends EventTarget {
  /** The paths of the steps at work. */
  steps = new Set();
  /** Why the page is trying again, while it is. */
  trouble = "";
  isStopping = false;
  /** Grows with each new state. Between two frames, a run may go on and wait again. */
  phase = 0;
  #isLeft = false;
  #retries = new Pacer(500, 5000);
  #polls = new Pacer(1000, 10_000);

  /** `record` is all that outlives the page. */
  constructor(api, record) {
    super();
    Object.assign(this, { api, record });
  }

  get isOpen() {
    return ["running", "waiting"].includes(this.record.state) && !this.#isLeft;
  }

  async proceed() {
    while (this.isOpen) {
      try {
        await (this.record.state === "waiting" ? this.#poll() : this.#listen());
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        await this.#cope(error);
      }
    }
  }

  async stop() {
    this.isStopping = true;
    this.#changed();
    this.#retries.wake();
    if (!this.record.runId) return; // It is stopped once its id is known.
    try {
      this.note(await this.api.cancel(this.record.runId));
    } catch (error) {
      this.#settle({ state: "failed", reason: `${error.message} The run may still go on.` });
    }
  }

  /** Stop following. A run that waits for approval is left to whoever decides it. */
  leave() {
    if (this.record.state === "running") this.stop();
    this.#isLeft = true;
  }

  note({ state, reason, text, output, citations }) {
    const isData = state === "succeeded" && typeof output !== "string" && output !== null;
    const shown = state === "cancelled" ? this.record.text : text;
    this.#settle({ state, reason, text: shown, data: isData ? output : undefined, citations });
    this.#polls.wake();
  }

  async #listen() {
    const { runId, inputs, conversation, requestId } = this.record;
    const events = runId
      ? this.api.follow(runId)
      : this.api.start({ inputs, conversation, request_id: requestId });
    for await (const event of events) {
      if (event.id) this.#connected(event.id);
      if (this.record.state !== "running") return;
      if (event.restart) this.record.text = "";
      if (event.text) this.record.text += event.text;
      if (event.step) this.steps[event.step.state === "running" ? "add" : "delete"](event.step.path);
      if (event.run) this.note(event.run);
      this.#changed();
    }
  }

  // Every stream gives the text and the steps from their beginning.
  #connected(runId) {
    this.steps.clear();
    this.#retries.reset();
    this.#polls.reset();
    this.#settle({ runId, text: "" });
    if (this.isStopping) this.stop();
  }

  // A wait may last for days, and all holders of a link share a few open calls.
  async #poll() {
    await this.#polls.wait();
    if (this.record.state !== "waiting") return;
    const run = await this.api.run(this.record.runId);
    if (this.record.state === "waiting" && (this.#isNews(run) || this.trouble)) this.note(run);
  }

  async #cope(error) {
    if (!this.isOpen) return;
    if (error.status === 401) {
      this.#settle({ state: "failed", reason: "This link no longer works. Ask for a new one." });
    } else if (!error.mayPass || this.isStopping) {
      this.#settle({ state: "failed", reason: error.message });
    } else {
      this.trouble = error.status === 429 ? "The app is busy. Trying again" : "Reconnecting";
      this.#changed();
      await this.#retries.wait();
    }
  }

  #isNews({ state, reason }) {
    return state && (state !== this.record.state || reason !== this.record.reason);
  }

  #settle(fields) {
    this.trouble = "";
    if (this.#isNews(fields)) this.phase += 1;
    Object.assign(this.record, fields);
    this.dispatchEvent(new Event("settled"));
    this.#changed();
  }

  #changed() {
    this.dispatchEvent(new Event("changed"));
  }
}
