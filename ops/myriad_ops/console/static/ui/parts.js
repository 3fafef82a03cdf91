// The small parts that pages are made of.

import { cluster } from "../core/cluster.js";
import { h } from "../core/dom.js";
import { count, words } from "../core/format.js";
import { go, here, href, hrefWith } from "../core/place.js";
import { session } from "../core/session.js";

export function heading(title, { lead, back, beside, actions } = {}) {
  return h(
    "header.heading",
    h("", back && h("a.back", { href: back.href }, back.label), h(".title", h("h1", title), beside), lead && h("p", lead)),
    h(".actions", actions),
  );
}

/** `basis` is what kind of figures it holds, and `aside` goes at the right of its title. */
export function card({ title, basis, aside }, ...content) {
  const top = h("header", h("h2", title), basis && (typeof basis === "string" ? basisBadge(basis) : basis), aside && h(".aside", aside));
  return h("section.card", { "aria-label": title }, top, content);
}

const BASES = {
  simulated: "The hardware, and the progress of large jobs on it, are simulated.",
  estimated: "Predicted by the simulator before anything has run.",
  measured: "Measured on work that really ran.",
  real: "It really runs, on real machines.",
  mixed: "Some pools are real machines, and others are simulated.",
};

export function basisBadge(basis, label = words(basis)) {
  return h(`span.basis.${basis}`, { title: BASES[basis] }, label);
}

const TONES = {
  good: ["succeeded", "ready", "active", "ok", "cleared", "healthy", "up"],
  busy: ["running"],
  warn: ["pending", "recovering", "waiting", "warning", "starting", "degraded", "held", "left", "drained"],
  bad: ["failed", "rejected", "critical", "unknown"],
};

/** A state is always a word as well as a colour. */
export function status(state, label = words(state)) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(state.toLowerCase()));
  return h(`span.status.${tone ?? "idle"}`, label);
}

export const JOB_STATES = ["pending", "running", "recovering", "succeeded", "failed", "cancelled", "rejected"];
export const isOpen = (state) => ["pending", "running", "recovering"].includes(state);

/** From the number of jobs in each state. */
export const stateCounts = (counts) => h(".states", JOB_STATES.map((state) => counts[state] && status(state, `${count(counts[state])} ${state}`)));

export function tile(label, value, note, ...more) {
  return h(".tile", { role: "group", "aria-label": label }, h("span", label), h("b", value), more, note && h("small", note));
}

/** Pairs of a name and a value. Those with no value are left out. */
export function facts(pairs, form = "") {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(`dl.facts.${form}`, given.map(([name, value]) => h("", h("dt", name), h("dd", value))));
}

export const named = (first, second) => h(".named", h("", first), second && h("small", second));
export const chip = (text) => h("span.chip", text);
/** A sweep has its page among the jobs' too. */
export const jobLink = (id, label = id) => h("a", { href: href(["jobs", id]) }, label);

/** Links to the first few jobs, with the others folded away. Null if there are none. */
export function jobLinks(ids, mostShown = 4) {
  const links = (some) => h(".links", some.map((id) => jobLink(id)));
  const rest = ids.slice(mostShown);
  if (!ids.length) return null;
  return [links(ids.slice(0, mostShown)), rest.length > 0 && h("details", h("summary", `${count(rest.length)} more`), links(rest))];
}

/** The chosen key of `labels`, from the address, and links to the others. */
export function tabs(labels) {
  const { path, query } = here();
  const chosen = Object.hasOwn(labels, query.view ?? "") ? query.view : Object.keys(labels)[0];
  const links = Object.entries(labels).map(([view, label]) => {
    const target = href(path, { view, tenant: query.tenant, owner: query.owner });
    return h("a", { href: target, id: `tab-${view}`, "aria-current": view === chosen && "page" }, label);
  });
  return [chosen, h("nav.tabs", { "aria-label": "Views" }, links)];
}

/** A drop-down list that sets one part of the address's query, and returns to the first page. */
export function filter(name, label, options) {
  const chosen = here().query[name] ?? "";
  const onchange = (event) => go(hrefWith({ [name]: event.target.value, page: null, skip: null }));
  const listed = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { id: `filter-${name}`, "aria-label": label, onchange }, listed);
}

/** Sets the address's `q`, and any other `changes` with it. */
export function searchForm(label, placeholder, value, changes) {
  const input = h("input", { id: "search", type: "search", value, maxlength: 256, "aria-label": label, placeholder });
  function onsubmit(event) {
    event.preventDefault();
    go(hrefWith({ ...changes, q: input.value.trim(), page: null }));
  }
  return h("form.search", { role: "search", onsubmit }, input, h("button", "Search"));
}

/** For admins and leads. Without `everyone`, the page shows one tenant at a time, at first the caller's own. */
export function tenantFilter({ everyone }) {
  if (!session.leads) return null;
  return cluster().showIfAny(({ tenants }) => {
    const names = tenants.map(({ name }) => name).filter((name) => everyone || name !== session.caller.tenant);
    const first = ["", everyone ? "All tenants" : session.caller.tenant];
    return names.length > (everyone ? 1 : 0) && filter("tenant", "Tenant", [first, ...names.map((name) => [name, name])]);
  });
}
