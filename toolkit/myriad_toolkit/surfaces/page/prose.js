// An answer's text. Only code, bold type and marks like [1] mean anything: a link or an image
// that a document had talked the model into could carry the conversation elsewhere.

import { element } from "./dom.js";

const INLINE = /(`[^`\n]+`|\*\*[^*\n]+\*\*|\[\d{1,3}\])/;

/** `mark(number)` gives the link to a source, or nothing if there is none. */
export function prose(text, mark) {
  return text.split(/^```.*\n?/m).flatMap((part, index) => {
    if (index % 2) return [element("pre", { tabIndex: 0 }, part.trimEnd())];
    const paragraphs = part.split(/\n\s*\n/).filter((each) => each.trim());
    return paragraphs.map((each) => element("p", { dir: "auto" }, inline(each.trim(), mark)));
  });
}

function inline(text, mark) {
  return text.split(INLINE).map((part, index) => {
    if (index % 2 === 0) return part;
    if (part.startsWith("`")) return element("code", {}, part.slice(1, -1));
    if (part.startsWith("*")) return element("strong", {}, inline(part.slice(2, -2), mark));
    return mark(Number(part.slice(1, -1))) ?? part;
  });
}
