// Asking before a change, and showing why it failed.

import { h, prose, update } from "../core/dom.js";
import { pageSignal } from "../core/place.js";

export function field(label, control, hint) {
  return h("label.field", h("span", label), control, hint && h("small", hint));
}

export function choice(name, values, chosen) {
  return h("select", { name }, values.map((value) => h("option", { selected: value === chosen }, value)));
}

function open(title, content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, content);
  pageSignal().addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Calls `act` with the form's values when the reader agrees, and stays open if that fails. */
export function ask({ title, text, fields, verb, isDangerous, act }) {
  const problem = h("p.problem", { role: "alert" });
  const agree = h(`button.${isDangerous ? "danger" : "primary"}`, verb);
  const back = h("button", { type: "button", onclick: () => dialog.close() }, "Go back");
  async function onsubmit(event) {
    event.preventDefault();
    agree.disabled = true;
    try {
      await act(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      update(problem, prose(error.message));
      agree.disabled = false;
    }
  }
  const form = h("form", { onsubmit }, h("h2", title), text && h("p", text), fields, problem, h("footer", back, agree));
  const dialog = open(title, form);
}

export function tell(title, ...content) {
  const done = h("button.primary", { onclick: () => dialog.close() }, "Done");
  const dialog = open(title, h("", h("h2", title), content, h("footer", done)));
}
