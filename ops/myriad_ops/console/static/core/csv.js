// Rows as a file for a spreadsheet, written as the `myriad` command writes them.

import { h } from "./dom.js";

const FORMULA = /^'*([\t\r]|\s*[=+\-@])/;

function cell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = FORMULA.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function downloadCsv(name, header, rows) {
  const lines = [header, ...rows].map((values) => `${values.map(cell).join(",")}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
