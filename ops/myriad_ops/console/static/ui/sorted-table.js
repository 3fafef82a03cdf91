// A table whose rows are all in the page, which sorts them and shows a part at a time.
// The address keeps both: `sort=-KEY` is highest first, and `skip` counts the rows before.

import { h } from "../core/dom.js";
import { here, remember } from "../core/place.js";
import { rowRange, tableOf } from "./table.js";

const ROWS_IN_A_PAGE = 100;
const BY_NAME = new Intl.Collator("en", { numeric: true });

/** Rows without a value come last either way. Ties, and all rows at first, keep their order. */
export function sorted(columns, rows) {
  const sort = here().query.sort ?? "";
  const column = columns.find(({ key }) => key === sort.replace(/^-/, ""));
  if (!column) return rows;
  const sign = sort.startsWith("-") ? -1 : 1;
  const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : BY_NAME.compare(a, b));
  const valued = rows.map((row) => [column.value(row), row]);
  return valued.sort(([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : sign * compare(a, b))).map(([, row]) => row);
}

/** Columns are as for `tableOf`. One that has a `key` and a `value` can be sorted by. */
export function sortedTable(columns, rows, { keyOf, redraw }) {
  const { sort, skip } = here().query;
  const change = (changes) => {
    remember(changes);
    redraw();
  };
  const headed = columns.map((column) => {
    const { key, label } = column;
    const order = key && (sort === key ? "ascending" : sort === `-${key}` && "descending");
    const onclick = () => change({ sort: sort === key ? `-${key}` : key, skip: null });
    return { ...column, order, head: key && h("button.link", { onclick, title: label }, label) };
  });
  const skipped = Number.isInteger(+skip) && skip > 0 && skip < rows.length ? +skip : 0;
  const shown = sorted(columns, rows).slice(skipped, skipped + ROWS_IN_A_PAGE);
  const turn = (label, to) => h("button", { disabled: to <= -ROWS_IN_A_PAGE || to >= rows.length, onclick: () => change({ skip: Math.max(to, 0) }) }, label);
  return [
    sortList(columns, sort, change),
    tableOf(headed, shown, keyOf),
    rows.length > shown.length &&
      h("footer.pager", h("span", rowRange(skipped, shown.length, rows.length)), turn("Previous page", skipped - ROWS_IN_A_PAGE), turn("Next page", skipped + ROWS_IN_A_PAGE)),
  ];
}

/** For a phone, which shows no headers. */
function sortList(columns, sort, change) {
  const option = (value, text) => h("option", { value, selected: value === sort }, text);
  const options = columns.filter(({ key }) => key).map(({ key, label }) => [option(key, `${label}, lowest first`), option(`-${key}`, `${label}, highest first`)]);
  return h("select.sort", { "aria-label": "Sort by", onchange: ({ target }) => change({ sort: target.value, skip: null }) }, option("", "Sort by…"), options);
}
