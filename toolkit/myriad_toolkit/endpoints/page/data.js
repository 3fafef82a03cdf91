// JSON data, for people to read.

import { element, inWords } from "./dom.js";
import { asText, isPlain } from "./json.js";
import { marked } from "./inline.js";

/** `mark(number)` gives the link to a source, or nothing if there is none. */
export function data(value, mark = () => undefined) {
  return element("div", { className: "data" }, shown(value, mark));
}

/** A message, or a form's inputs on one line. */
export function brief(inputs) {
  const given = Object.values(inputs).filter((each) => each !== undefined);
  return given.map(asText).join(" · ") || "Run";
}

function shown(value, mark) {
  if (isPlain(value)) return element("span", { dir: "auto" }, marked(asText(value ?? "–"), mark));
  if (!Object.keys(value).length) return "–";
  if (Array.isArray(value)) {
    return element("ul", {}, value.map((each) => element("li", {}, shown(each, mark))));
  }
  const pairs = Object.entries(value).flatMap(([name, each]) => [
    element("dt", {}, inWords(name)),
    element("dd", {}, shown(each, mark)),
  ]);
  return element("dl", {}, pairs);
}
