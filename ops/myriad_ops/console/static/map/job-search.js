// Finding a job on the map: the search box, its matches, and the chosen job's trays.

import { call } from "../core/api.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, counted, sum } from "../core/format.js";
import { loading } from "../ui/states.js";
import { jobLink, status } from "../ui/parts.js";
import { panelHeader } from "./cabinet.js";
import { trayName } from "./pools.js";

const LONGEST_TEXT = 200;
const MOST_TRAYS_LISTED = 12;

export class JobSearch {
  #state;
  #change;
  #input;

  /** `state` has the map's `job` and `search`, which are changed by calling `change`. */
  constructor(state, change) {
    [this.#state, this.#change] = [state, change];
    this.feed = new Feed(() => this.#load());
    this.#input = h("input", {
      type: "search",
      value: state.search,
      maxlength: LONGEST_TEXT,
      placeholder: "Find a job by name or id",
      "aria-label": "Find a job",
      autocomplete: "off",
      spellcheck: "false",
      oninput: () => change({ search: this.#input.value.trim(), job: null, tray: null }),
    });
    this.element = h("form.search", { role: "search", onsubmit: (event) => this.#chooseFirst(event) }, this.#input);
  }

  /** What is being looked for, if anything. */
  get text() {
    return (this.#state.job || this.#state.search || "").slice(0, LONGEST_TEXT);
  }

  /** Whether a chip belongs to a job that was found. Null if none of them is on the map. */
  chipTest(pools) {
    const numbers = new Set(this.#found?.jobs.map(({ number }) => number));
    const isFound = (pool, chip) => numbers.has(pool.job[chip]) || Boolean(pool.sharers.get(chip)?.some((number) => numbers.has(number)));
    return numbers.size > 0 && pools.some((pool) => pool.job.some((number, chip) => number && isFound(pool, chip))) ? isFound : null;
  }

  panel(pools) {
    const found = this.#found;
    if (!found) return this.feed.error ? h("p.problem", prose(this.feed.error.message)) : loading();
    return this.#state.job ? this.#chosen(found.jobs[0], pools) : this.#matches(found, pools);
  }

  /** Undefined until the answer is to the present text. */
  get #found() {
    const { data } = this.feed;
    if (data?.text !== this.text) return undefined;
    return this.#state.job ? { jobs: data.jobs.slice(0, data.is_id ? 1 : 0) } : data;
  }

  async #load() {
    const { text } = this;
    return { text, ...(text ? await call("find-jobs", { text }) : { jobs: [] }) };
  }

  #choose(job) {
    this.#input.value = "";
    this.#change({ job, search: null, tray: null });
  }

  async #chooseFirst(event) {
    event.preventDefault();
    if (!this.#found) await this.feed.refresh();
    const first = this.#found?.jobs[0];
    if (first) this.#choose(first.id);
  }

  #matches({ jobs, total }, pools) {
    if (!jobs.length) return h("p.note", { role: "status" }, "No running or waiting job has that in its name or id.");
    const entry = ({ id, name, number, state }) => {
      const chips = sum(traysOf(number, pools), (tray) => tray.chips);
      return h("li", { "data-key": id }, h("button.link", { onclick: () => this.#choose(id) }, name || id), name && h("small", id), h("b", chips ? count(chips) : state));
    };
    return [h("h3", "Matching jobs", h("small", "chips")), h("ul.key", jobs.map(entry)), total > jobs.length && h("p.more", `${count(total - jobs.length)} more`)];
  }

  #chosen(job, pools) {
    const close = () => this.#choose(null);
    if (!job) return [panelHeader(this.text, close), h("p.note", "There is no such job, or it is another tenant's.")];
    const trays = traysOf(job.number, pools);
    const entry = ({ name, chips }) => h("li", h("button.link", { onclick: () => this.#change({ tray: name }) }, name), h("b", count(chips)));
    return [
      panelHeader(jobLink(job.id, job.name || job.id), close),
      h("p.note", status(job.state), " ", job.name && `${job.id} · `, job.tenant),
      trays.length
        ? [h("h3", `${counted(sum(trays, (tray) => tray.chips), "chip")} on ${counted(trays.length, trays.every(({ isNode }) => isNode) ? "node" : "tray")}`), h("ul.key", trays.slice(0, MOST_TRAYS_LISTED).map(entry))]
        : h("p.note", "It holds no chips, so it is not on the map."),
      trays.length > MOST_TRAYS_LISTED && h("p.more", `${count(trays.length - MOST_TRAYS_LISTED)} more`),
    ];
  }
}

/** The name of each tray that a job is on, and how many of its chips the job holds. */
function traysOf(number, pools) {
  return pools.flatMap((pool) => {
    const held = new Map();
    for (let chip = pool.job.indexOf(number); chip >= 0; chip = pool.job.indexOf(number, chip + 1)) {
      const tray = Math.floor(chip / pool.tray_chips);
      held.set(tray, (held.get(tray) ?? 0) + 1);
    }
    for (const [chip, sharers] of pool.sharers) if (sharers.includes(number)) held.set(Math.floor(chip / pool.tray_chips), 1);
    return [...held].map(([tray, chips]) => ({ name: trayName(pool, tray), chips, isNode: Boolean(pool.nodes) }));
  });
}
