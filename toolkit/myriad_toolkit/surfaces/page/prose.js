// An answer's text, with a little of Markdown and marks like [1]. Links and images stay text:
// one that a document had talked the model into could carry the conversation elsewhere.

import { element } from "./dom.js";

const INLINE = /(`[^`\n]+`|\*\*[^*\n]+\*\*|\[\d{1,3}\])/;
const START = /^(?:(#{1,6}) +|([-*•]) +|(\d{1,3})[.)] +)?/;
// A heading, or lines up to an empty one or to the start of another block.
const BLOCK = /^#{1,6} .*|^[^\S\n]*\S.*(?:\n(?!(?:#{1,6}|[-*•]|\d{1,3}[.)]) )[^\S\n]*\S.*)*/gm;

/** `mark(number)` gives the link to a source, or nothing if there is none. */
export function prose(text, mark) {
  return text.split(/^```.*\n?/m).flatMap((part, index) => {
    return index % 2 ? [element("pre", { tabIndex: 0 }, part.trimEnd())] : blocks(part, mark);
  });
}

function blocks(text, mark) {
  const made = [];
  for (const [paragraph] of text.replace(/\r\n?|[\u2028\u2029]/g, "\n").matchAll(BLOCK)) {
    const [start, heading, bullet, number] = START.exec(paragraph);
    const content = inline(paragraph.slice(start.length).trimEnd(), mark);
    if (!bullet && !number) {
      made.push(element(heading ? "h3" : "p", { dir: "auto" }, content));
      continue;
    }
    const list = bullet ? "ul" : "ol";
    if (made.at(-1)?.localName !== list) made.push(element(list, { dir: "auto" }));
    made.at(-1).append(element("li", number ? { value: number } : {}, content));
  }
  return made;
}

function inline(text, mark) {
  return text.split(INLINE).map((part, index) => {
    if (index % 2 === 0) return part;
    if (part.startsWith("`")) return element("code", {}, part.slice(1, -1));
    if (part.startsWith("*")) return element("strong", {}, inline(part.slice(2, -2), mark));
    return mark(Number(part.slice(1, -1))) ?? part;
  });
}
