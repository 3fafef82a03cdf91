// Tables, and the way from one page of rows to the next.

import { h } from "../core/dom.js";
import { NONE } from "../core/format.js";
import { here, hrefWith } from "../core/place.js";

/**
 * `columns` maps each header to what gives its cell, or to false to leave the column out.
 * A header that starts with `>` aligns its column to the right, and one with `~` may wrap.
 */
export function table(columns, rows, keyOf = () => null) {
  const shown = Object.entries(columns).filter(([, cellOf]) => cellOf);
  const kind = (header) => ({ ">": "number", "~": "prose" })[header[0]] ?? "";
  const label = (header) => header.replace(/^[>~]/, "");
  const headers = shown.map(([header]) => h(`th.${kind(header)}`, { scope: "col" }, label(header)));
  const cells = (row, index) => shown.map(([header, cellOf]) => h(`td.${kind(header)}`, { "data-label": label(header) }, cellOf(row, index) ?? NONE));
  const body = rows.map((row, index) => h("tr", { "data-key": keyOf(row) }, cells(row, index)));
  return h(".scroll", h("table", h("thead", h("tr", headers)), h("tbody", body)));
}

/** `next` is where the next page starts, which becomes the address's `page`. */
export function pager(next, note) {
  const isFirst = !here().query.page;
  if (isFirst && !next) return null;
  return h(
    "footer.pager",
    h("span", note),
    !isFirst && h("a.button", { href: hrefWith({ page: null }) }, "First page"),
    next && h("a.button", { href: hrefWith({ page: next }), id: "next-page" }, "Next page"),
  );
}
