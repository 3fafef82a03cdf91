// Within a line: Markdown's code, bold and italic type, and marks like [1].

import { element } from "./dom.js";

// A star between letters or digits, as in 2*3*4, is no emphasis.
const STYLED = /(`[^`\n]+`|\*\*[^*\n]+\*\*|(?<![\w*])\*[^*\s](?:[^*\n]*[^*\s])?\*(?![\w*]))/;
const MARK = /(\[[1-9]\d{0,4}(?:, ?[1-9]\d{0,4}){0,9}\])/;

/** `mark(number)` gives the link to a source, or nothing if there is none. */
export function inline(text, mark) {
  return text.split(STYLED).flatMap((part, index) => {
    if (index % 2 === 0) return marked(part, mark);
    if (part.startsWith("`")) return element("code", {}, part.slice(1, -1));
    if (part.startsWith("**")) return element("strong", {}, inline(part.slice(2, -2), mark));
    return element("em", {}, inline(part.slice(1, -1), mark));
  });
}

export function marked(text, mark) {
  return text.split(MARK).flatMap((part, index) => {
    const links = index % 2 ? JSON.parse(part).map((number) => mark(number)) : [undefined];
    return links.every(Boolean) ? links : part;
  });
}
