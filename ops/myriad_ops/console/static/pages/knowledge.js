import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { bytes, count, counted, date } from "../core/format.js";
import { go, href, hrefWith } from "../core/place.js";
import { meter } from "../ui/bars.js";
import { card, heading, named, status, tenantFilter } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";

const EVERY_MS = 10_000;

export function knowledgePage({ tenant }) {
  const feed = new Feed(() => call("ListKnowledgeBases", { tenant }), { everyMs: EVERY_MS });
  const columns = {
    "~Base": ({ name, problem }) => named(h("a", { href: href(["knowledge", name], { tenant }) }, name), problem),
    ">Documents": (base) => count(base.documents),
    ">Passages": (base) => count(base.passages),
    Embedded: (base) => (base.embedder ? meter(base.embedded_passages / (base.passages || 1), "Embedded") : "Keywords only"),
    Embedder: (base) => base.embedder || null,
    "Used by": (base) => base.apps.join(", ") || null,
    ">Size": (base) => bytes(base.size_bytes),
    Updated: (base) => date(base.updated_unix_s),
  };
  const render = ({ bases }) =>
    bases.length ? table(columns, bases, (base) => base.name) : empty("knowledge", "No knowledge bases", "To index files or folders:", "myriad knowledge add BASE PATH");
  return [heading("Knowledge", { lead: "Documents that apps and agents search.", actions: tenantFilter({ everyone: false }) }), h(".card", feed.show(render))];
}

export function basePage({ tenant, page, q }, base) {
  const feed = new Feed(() => call("ListDocuments", { base, tenant, page_token: page }), { everyMs: EVERY_MS });
  const about = new Feed(() => call("ListKnowledgeBases", { tenant }).then(({ bases }) => bases.find(({ name }) => name === base) ?? null), { everyMs: EVERY_MS });
  const found = q && new Feed(() => call("SearchPassages", { base, tenant, query: q }), { isFinal: () => true });
  if (found) searchAgainOnChange(about, found);
  const refresh = () => [found, about, feed].forEach((each) => each.refresh());
  return [
    heading(base, { back: { label: "Knowledge", href: href(["knowledge"], { tenant }) } }),
    about.showIfAny((each) => each && usedBy(each, tenant)),
    card({ title: "Search" }, searchForm(q, refresh), found && found.show(passages)),
    card({ title: "Documents" }, feed.show(documents)),
  ];
}

/** A search may cost a call to a provider's embedder, so it is repeated only when the base has changed. */
function searchAgainOnChange(about, found) {
  let seen;
  about.watch(() => {
    if (about.data === undefined) return;
    const now = JSON.stringify(about.data);
    if (seen && now !== seen) found.refresh();
    seen = now;
  });
}

function usedBy({ apps }, tenant) {
  const links = apps.map((name, at) => [at > 0 && ", ", h("a", { href: href(["apps", name], { tenant }) }, name)]);
  return apps.length > 0 && h("p.note", "Deleting this base would break the apps that search it: ", links, ".");
}

function searchForm(value, refresh) {
  const input = h("input", { id: "search", type: "search", value, required: true, "aria-label": "Question", placeholder: "Ask what an app would ask" });
  function onsubmit(event) {
    event.preventDefault();
    // The same question leaves the address as it is, which would load nothing.
    if (input.value === value) refresh();
    else go(hrefWith({ q: input.value }));
  }
  return h("form.search", { onsubmit }, input, h("button.primary", "Search"));
}

function passages({ passages, notice }) {
  const entry = ({ source, place, text, score }) => h("li", h("header", h("b", source), h("span", place), h("small", `score ${score.toFixed(2)}`)), h("p", text));
  return [notice && h("p.note", notice), passages.length ? h("ol.passages", passages.map(entry)) : empty("knowledge", "No passage matches")];
}

function state({ problem, passages }) {
  if (!problem) return status("ready", "Indexed");
  return status("warning", passages ? "Earlier version" : "Skipped");
}

function remarks({ problem, passages, notice, encoding, outdated }) {
  if (problem) return passages ? `${problem} Its earlier version is searched.` : problem;
  return [notice, encoding && `Read as ${encoding}.`, outdated && "An earlier release read it. The next add reads it again."].filter(Boolean).join(" ");
}

function documents({ documents, next_page_token }) {
  if (!documents.length) return empty("knowledge", "It holds no documents");
  const columns = {
    "~Source": (each) => named(each.source, remarks(each)),
    State: state,
    ">Passages": (each) => count(each.passages),
    ">Size": (each) => bytes(each.size_bytes),
    Updated: (each) => date(each.updated_unix_s),
  };
  return [table(columns, documents), pager(next_page_token, counted(documents.length, "document"))];
}
