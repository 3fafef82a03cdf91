// One question, and the run that answers it, followed through lost connections and approvals.
// Only the server says that a run has ended. The page's own troubles leave it as it was.

import { ApiError, Pacer } from "./api.js";
import { isOpen } from "./memory.js";

export class Turn extends EventTarget {
  /** The paths of the steps at work. */
  steps = new Set();
  /** Why the page is trying again, while it is. */
  trouble = "";
  /** Why the page has stopped following the run, or why it could not stop it. */
  problem = "";
  isStopping = false;
  isFollowing = false;
  /** Grows with each new state. Between two frames, a run may go on and wait again. */
  phase = 0;
  #retries = new Pacer(500, 5000);
  #polls = new Pacer(1000, 10_000);

  /** `record` is all that outlives the page. `refit(record)` may mend inputs that were refused. */
  constructor(api, record, refit) {
    super();
    Object.assign(this, { api, record, refit });
  }

  get isAtWork() {
    return this.record.state === "running" && this.isFollowing;
  }

  async proceed() {
    if (this.isFollowing) return;
    for (this.isFollowing = true; this.isFollowing && isOpen(this.record); ) {
      try {
        await (this.record.state === "waiting" ? this.#poll() : this.#listen());
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        await this.#cope(error);
      }
    }
    this.isFollowing = false;
  }

  async stop() {
    Object.assign(this, { isStopping: true, problem: "" });
    this.#changed();
    this.#retries.wake();
    if (!this.record.runId) return; // It is stopped once its id is known.
    try {
      this.note(await this.api.cancel(this.record.runId));
    } catch (error) {
      const verb = this.record.state === "waiting" ? "withdrawn" : "stopped";
      this.problem = `It could not be ${verb}. ${error.message}`;
      this.record.isDismissed = false;
    }
    this.isStopping = false;
    this.#settle({});
  }

  /** The request keeps its id, by which the server finds its run, unless that run has failed. */
  tryAgain() {
    if (this.isFollowing) return;
    const { attempt = 0, hasFailed } = this.record;
    const afresh = { state: "running", runId: undefined, text: "", hasFailed: false };
    this.isStopping = false;
    this.#resume(isOpen(this.record) ? {} : { ...afresh, attempt: hasFailed ? attempt + 1 : attempt });
  }

  /** With what another tab knows of this turn. */
  compareWith(theirs) {
    this.record.isDismissed = theirs.isDismissed;
    const ahead = (theirs.attempt ?? 0) - (this.record.attempt ?? 0);
    const isRetried = ahead > 0 || (ahead === 0 && isOpen(theirs) && !this.record.hasFailed);
    if (this.record.state === "failed" && isRetried) this.#resume({ runId: undefined, ...theirs });
    else if (theirs.state !== this.record.state) this.#polls.wake();
  }

  note({ state, reason, text, output, citations, cut_off: cutOff, version }) {
    const isData = state === "succeeded" && typeof output !== "string" && output !== null;
    const shown = state === "cancelled" ? this.record.text : text;
    const found = { text: shown, data: isData ? output : undefined, citations, cutOff };
    if (version !== this.record.version) this.dispatchEvent(new Event("outdated"));
    this.#settle({ state, reason, version, hasFailed: state === "failed", ...found });
    this.#polls.wake();
  }

  #resume(fields) {
    this.problem = "";
    Object.assign(this.record, fields);
    this.phase += 1;
    this.proceed();
    this.#settle({});
  }

  async #listen() {
    const { runId, inputs, conversation, requestId, attempt } = this.record;
    const request = { inputs, conversation, request_id: attempt ? `${requestId}-${attempt}` : requestId };
    for await (const event of runId ? this.api.follow(runId) : this.api.start(request)) {
      if (this.record.state !== "running") return;
      if (event.id) this.#connected(event.id);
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
    if (!isOpen(this.record)) return;
    const { runId } = this.record;
    const reason = error.status === 401 ? "This link no longer works. Ask for a new one." : error.message;
    if (error.mayPass && (runId || !this.isStopping)) {
      this.trouble = error.status === 429 ? "The app is busy. Trying again" : "Reconnecting";
      this.#changed();
      await this.#retries.wait();
    } else if (runId && error.status !== 404) {
      Object.assign(this, { isFollowing: false, problem: reason });
      this.#settle({});
    } else if (error.status === 400 && !runId) {
      await this.#sendRefitted(reason);
    } else {
      this.#settle({ state: "failed", reason });
    }
  }

  async #sendRefitted(reason) {
    try {
      const inputs = await this.refit(this.record);
      this.#settle(inputs ? { inputs } : { state: "failed", reason });
    } catch (error) {
      this.#settle({ state: "outdated", reason: error.message });
    }
  }

  #isNews({ state, reason }) {
    return state && (state !== this.record.state || reason !== this.record.reason);
  }

  #settle(fields) {
    this.trouble = "";
    if (this.#isNews(fields)) Object.assign(this, { phase: this.phase + 1, problem: "" });
    Object.assign(this.record, fields);
    this.dispatchEvent(new Event("settled"));
    this.#changed();
  }

  #changed() {
    this.dispatchEvent(new Event("changed"));
  }
}
