import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { Feed, once } from "../core/feed.js";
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
    ">Size": (base) => bytes(base.size_bytes),
    Updated: (base) => date(base.updated_unix_s),
  };
  const render = ({ bases }) =>
    bases.length ? table(columns, bases, (base) => base.name) : empty("knowledge", "No knowledge bases", "To index files or folders:", "myriad knowledge add BASE PATH");
  return [heading("Knowledge", { lead: "Documents that apps and agents search.", actions: tenantFilter({ everyone: false }) }), h(".card", feed.show(render))];
}

export function basePage({ tenant, page, q }, base) {
  const feed = new Feed(() => call("ListDocuments", { base, tenant, page_token: page }), { everyMs: EVERY_MS });
  return [
    heading(base, { back: { label: "Knowledge", href: href(["knowledge"], { tenant }) } }),
    card({ title: "Search" }, searchForm(q), q && once(() => call("SearchPassages", { base, tenant, query: q })).show(passages)),
    card({ title: "Documents" }, feed.show(documents)),
  ];
}

function searchForm(value) {
  const input = h("input", { id: "search", type: "search", value, required: true, "aria-label": "Question", placeholder: "Ask what an app would ask" });
  function onsubmit(event) {
    event.preventDefault();
    go(hrefWith({ q: input.value }));
  }
  return h("form.search", { onsubmit }, input, h("button.primary", "Search"));
}

function passages({ passages, notice }) {
  const entry = ({ source, place, text, score }) => h("li", h("header", h("b", source), h("span", place), h("small", `score ${score.toFixed(2)}`)), h("p", text));
  return [notice && h("p.note", notice), passages.length ? h("ol.passages", passages.map(entry)) : empty("knowledge", "No passage matches")];
}

function documents({ documents, next_page_token }) {
  if (!documents.length) return empty("knowledge", "It holds no documents");
  const columns = {
    "~Source": (each) => named(each.source, each.problem || each.notice),
    State: (each) => (each.problem ? status("warning", "Skipped") : status("ready", "Indexed")),
    ">Passages": (each) => count(each.passages),
    ">Size": (each) => bytes(each.size_bytes),
    Updated: (each) => date(each.updated_unix_s),
  };
  return [table(columns, documents), pager(next_page_token, counted(documents.length, "document"))];
}
