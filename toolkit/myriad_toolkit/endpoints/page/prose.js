// An answer's text, with Markdown's headings, lists, tables, quotations and code. Links and images
// stay text: one that a document had talked the model into could carry the conversation elsewhere.

import { element } from "./dom.js";
import { inline } from "./inline.js";

const FENCE = /^ *```/;
const HEADING = /^ {0,3}#{1,6} +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTED = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+•]|(\d{1,3})[.)]) +/;
const UNDER_HEADER = /^:?-+:?$/;
// Of lists and quotations within one another. What lies deeper stays text.
const DEEPEST = 8;

/** `mark(number)` gives the link to a source, or nothing if there is none. */
export function prose(text, mark) {
  const lines = text.split(/\r\n|[\r\n\u2028\u2029]/);
  const spaced = lines.map((line) => line.replace(/^\t+/, (tabs) => "    ".repeat(tabs.length)));
  return new Blocks(spaced, mark, 0).all();
}

/** Each of its readers takes one block from the start of the lines that are left. */
class Blocks {
  #at = 0;

  constructor(lines, mark, depth) {
    Object.assign(this, { lines, mark, depth });
  }

  all() {
    const made = [];
    for (; this.#take(isBlank), this.#line !== undefined; ) {
      made.push((this.#reader() ?? this.#paragraph).call(this));
    }
    return made;
  }

  get #line() {
    return this.lines[this.#at];
  }

  /** For the block that this line begins, unless that is a paragraph. */
  #reader() {
    const line = this.#line;
    if (FENCE.test(line)) return this.#code;
    if (HEADING.test(line)) return this.#heading;
    if (RULE.test(line)) return this.#rule;
    if (this.depth < DEEPEST && ITEM.test(line)) return this.#list;
    if (this.depth < DEEPEST && QUOTED.test(line)) return this.#quotation;
    return isHeader(line, this.lines[this.#at + 1]) ? this.#table : undefined;
  }

  #take(belongs) {
    const from = this.#at;
    while (this.#line !== undefined && belongs(this.#line)) this.#at += 1;
    return this.lines.slice(from, this.#at);
  }

  #next() {
    return this.lines[this.#at++];
  }

  #within(lines) {
    return new Blocks(lines, this.mark, this.depth + 1).all();
  }

  #paragraph() {
    const lines = [this.#next(), ...this.#take((line) => !isBlank(line) && !this.#reader())];
    return element("p", { dir: "auto" }, inline(lines.join("\n").trimEnd(), this.mark));
  }

  #heading() {
    return element("h3", { dir: "auto" }, inline(HEADING.exec(this.#next())[1].trim(), this.mark));
  }

  #rule() {
    this.#next();
    return element("hr");
  }

  #code() {
    const indent = indentOf(this.#next());
    const lines = this.#take((line) => !FENCE.test(line)).map((line) => outdented(line, indent));
    this.#next();
    return element("pre", { tabIndex: 0 }, lines.join("\n").trimEnd());
  }

  #quotation() {
    const lines = this.#take((line) => QUOTED.test(line)).map((line) => line.replace(QUOTED, ""));
    return element("blockquote", {}, this.#within(lines));
  }

  #list() {
    const isNumbered = Boolean(ITEM.exec(this.#line)[2]);
    const list = element(isNumbered ? "ol" : "ul", { dir: "auto" });
    while (this.#line !== undefined && this.#reader() === this.#list) {
      if (Boolean(ITEM.exec(this.#line)[2]) !== isNumbered) break;
      list.append(this.#item());
    }
    return list;
  }

  // It holds the lines that stand further in than its marker, and those that run on from them.
  #item() {
    const [marker, { length: indent }, number] = ITEM.exec(this.#line);
    const first = this.#next().slice(marker.length);
    const rest = this.#take((line) => {
      if (isBlank(line) || indentOf(line) > indent + 1) return true;
      return !isBlank(this.lines[this.#at - 1]) && !this.#reader();
    });
    const content = this.#within([first, ...rest.map((line) => outdented(line, marker.length))]);
    if (content[0]?.localName === "p") content.splice(0, 1, ...content[0].childNodes);
    return element("li", number ? { value: number } : {}, content);
  }

  #table() {
    const [header, rules] = [cells(this.#next()), cells(this.#next())];
    const sides = rules.map((rule) => rule.endsWith(":") && (rule.startsWith(":") ? "center" : "end"));
    const row = (tag, texts) => {
      // A row with too many cells keeps their text, in its last one.
      const fitted = header.map((_, n) => (n + 1 < header.length ? texts[n] : texts.slice(n).join(" | ")));
      const properties = (n) => (sides[n] ? { className: sides[n] } : {});
      return element("tr", {}, fitted.map((text, n) => element(tag, properties(n), inline(text ?? "", this.mark))));
    };
    const body = this.#take((line) => line.includes("|")).map((line) => row("td", cells(line)));
    const table = element("table", {}, element("thead", {}, row("th", header)), element("tbody", {}, body));
    return element("div", { className: "table", tabIndex: 0, dir: "auto" }, table);
  }
}

const isBlank = (line) => !line.trim();
const indentOf = (line) => line.search(/[^ ]|$/);
const outdented = (line, most) => line.slice(Math.min(indentOf(line), most));

function isHeader(line, under = "") {
  if (!line.includes("|") || !under.includes("|")) return false;
  const rules = cells(under);
  return rules.length === cells(line).length && rules.every((rule) => UNDER_HEADER.test(rule));
}

function cells(line) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}
