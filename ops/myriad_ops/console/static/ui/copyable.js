// A block of text with a button that copies it.

import { h, update } from "../core/dom.js";

const NOTICE_MS = 2000;

export function copyable(title, text) {
  const button = h("button", { type: "button", "aria-label": `Copy ${title}`, onclick: copy }, "Copy");
  return h(".copyable", h("header", h("h3", title), button), h("pre.code", { tabindex: "0" }, text));
}

/** A browser may refuse the clipboard. The text is then selected, for the reader to copy. */
async function copy({ currentTarget: button }) {
  const block = button.closest(".copyable").querySelector("pre");
  try {
    await navigator.clipboard.writeText(block.textContent);
    update(button, "Copied");
  } catch {
    getSelection().selectAllChildren(block);
    update(button, "Selected");
  }
  setTimeout(() => update(button, "Copy"), NOTICE_MS);
}
