// Tables, and the way from one page of rows to the next.

import { h } from "../core/dom.js";
import { count, NONE } from "../core/format.js";
import { here, hrefWith } from "../core/place.js";

/**
 * `columns` maps each header to what gives its cell, or to false to leave the column out.
 * A header that starts with `>` aligns its column to the right, and one with `~` may wrap.
 */
export function table(columns, rows, keyOf) {
  const column = ([header, cell]) => cell && { label: header.replace(/^[>~]/, ""), kind: { ">": "number", "~": "prose" }[header[0]], cell };
  return tableOf(Object.entries(columns).map(column).filter(Boolean), rows, keyOf);
}

/** Each column is `{ label, cell, kind, head, order }`, where the last three may be left out. */
export function tableOf(columns, rows, keyOf = () => null) {
  const headers = columns.map(({ label, kind = "", head, order }) => h(`th.${kind}`, { scope: "col", "aria-sort": order }, head ?? label));
  const cells = (row, index) => columns.map(({ label, kind = "", cell }) => h(`td.${kind}`, { "data-label": label }, cell(row, index) ?? NONE));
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

export const rowRange = (skipped, shown, total) => `${count(skipped + 1)}–${count(skipped + shown)} of ${count(total)}`;
