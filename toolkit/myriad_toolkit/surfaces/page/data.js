// JSON data, for people to read.

import { element, inWords } from "./dom.js";

const isPlain = (value) => typeof value !== "object" || value === null;

export function data(value) {
  return element("div", { className: "data" }, shown(value));
}

/** A form's inputs, on one line. */
export function brief(inputs) {
  const texts = Object.values(inputs).filter((each) => each !== undefined);
  return texts.map((each) => (isPlain(each) ? each : JSON.stringify(each))).join(" · ") || "Run";
}

function shown(value) {
  if (isPlain(value)) return element("span", { dir: "auto" }, `${value ?? "–"}`);
  if (!Object.keys(value).length) return "–";
  if (Array.isArray(value)) {
    return element("ul", {}, value.map((each) => element("li", {}, shown(each))));
  }
  const pairs = Object.entries(value).flatMap(([name, each]) => [
    element("dt", {}, inWords(name)),
    element("dd", {}, shown(each)),
  ]);
  return element("dl", {}, pairs);
}
