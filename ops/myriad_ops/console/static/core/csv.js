// Rows as a file for a spreadsheet, written as the `myriad` command writes them.

import { h } from "./dom.js";

const NEEDS_GUARD = /(?<![^;\t\r\n])(?='*(?:[^\S\t\r\n]|")*[=+\-@])|^(?='*[\t\r])/g;

function cell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = value.replace(NEEDS_GUARD, "'");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function downloadCsv(name, header, rows) {
  const lines = [header, ...rows].map((values) => `${values.map(cell).join(",")}\n`);
  const mark = lines.some((line) => /\P{ASCII}/u.test(line)) ? "\ufeff" : "";
  const href = URL.createObjectURL(new Blob([mark, ...lines], { type: "text/csv" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
